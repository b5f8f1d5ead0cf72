#pragma once

#include "streams/sources/intake.hpp"

namespace deltaic::streams {

/// Reads a compacted topic from its start, and deletes the source's rows whose keys it no longer has: their
/// tombstones have come and gone. Returns how many. It deletes none if messages are keyed by something other
/// than the source's key, since compaction then also takes rows that nobody deleted.
std::uint64_t apply_missed_deletes(Host& host, store::Transaction& transaction, store::ObjectId source,
                                   const connectors::SourceSettings& settings,
                                   const connectors::Spellings& spellings);

}  // namespace deltaic::streams
