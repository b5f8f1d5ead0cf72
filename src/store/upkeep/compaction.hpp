// Rewriting segments, so that a scan meets few small ones and few dead rows. Rows keep their ids and their
// order, so neither an index nor any reader notices.
#pragma once

#include "store/upkeep/background_upkeep.hpp"

namespace deltaic::store {

/// One commit's share. It drops dead segments, folds small ones at the end geometrically, and rewrites those
/// that are mostly dead. Its work is bounded by a full segment or two, plus a multiple of `changed_rows`.
void compact_some(const Transaction& transaction, BackgroundUpkeep& background, Object& object,
                  std::uint64_t changed_rows);

/// The same between the statements of a long transaction, for the segments and runs that it has added.
void compact_uncommitted(Transaction& transaction, ObjectId id);

/// Rewrites those that are `due`, and the small ones beside them or beside each other.
void rewrite_segments(Transaction& transaction, ObjectId id, const std::function<bool(const Segment&)>& due);

/// Leaves no dead row in a segment, no small segment beside another, and one run in each index.
void compact_fully(Transaction& transaction, ObjectId id);

}  // namespace deltaic::store
