// Who waits for whom while sources are read.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::streams {

/// Whether some reader takes each row of this table once, as an event.
bool is_stream(const store::Transaction& transaction, store::ObjectId table);

/// Those of `views` that cannot be rebuilt, and what they read, in order. They take each round's rows as they
/// come, while the others wait for the last.
std::vector<store::ObjectId> views_keeping_pace(const store::Transaction& transaction,
                                                const std::vector<store::ObjectId>& views);

/// The streams that some continuous table follows beside this one.
std::vector<store::ObjectPtr> streams_joined_with(const store::Transaction& transaction,
                                                  store::ObjectId stream);

/// Raises the watermark of a source that is idle, so that it holds back none of those streams.
void catch_up_with_other_streams(store::Transaction& transaction, store::ObjectId idle);

}  // namespace deltaic::streams
