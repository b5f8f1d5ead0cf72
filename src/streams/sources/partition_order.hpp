// Which word on a key is the last, in a topic of several partitions. Within a partition, offsets decide.
// Between two, the place in the database's log does if both are change events, and otherwise the timestamp.
// The input merges what is there by time, but a record can become visible after a later one. So the source
// notes the stamp of each key's last word, and of the last truncate.
#pragma once

#include "streams/sources/intake.hpp"

namespace deltaic::streams {

/// Voids the rows that come after a later word on their key, and turns those that a truncate is later than
/// into deletes. Returns which stored keys the arrivals' truncates spare.
SparedKeys order_across_partitions(store::Transaction& transaction, const store::Object& source,
                                   Arrivals& arrivals);

}  // namespace deltaic::streams
