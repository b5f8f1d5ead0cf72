#pragma once

#include "engine/streams/intake.hpp"

namespace deltaic::engine {

/// Moves rows to the end of a source without a key, and returns how many. `latest` has the latest event time
/// of each partition, and is kept up. Readers learn which partition's watermark judges which rows; the
/// source's own stays as it is.
std::uint64_t append_arrivals(store::Transaction& transaction, store::ObjectId source, Arrivals& arrivals,
                              std::vector<store::Time>& latest);

}  // namespace deltaic::engine
