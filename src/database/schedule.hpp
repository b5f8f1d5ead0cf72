// What the clock has to say about a refresh: which watermarks follow it, and what a follower does when.
#pragma once

#include "database/connection.hpp"

namespace deltaic::database {

/// Whether a follower has something to wait for, even without a source.
bool waits_for_clock(const store::Transaction& transaction);

/// Whether `refresh = 'every ...'` tells a follower to leave the view alone for now.
bool is_resting(const store::Transaction& transaction, const store::Object& view);

/// Whether the clock alone gives a follower a reason to refresh the view.
bool is_woken(const store::Transaction& transaction, const store::Object& view);

/// Whether it would change any rows to bring the table's watermark up to the clock at this time.
bool is_watermark_awaited(views::Views& views, const store::Transaction& transaction,
                          const store::Object& table, store::Time now);

}  // namespace deltaic::database
