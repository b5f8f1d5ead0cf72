#pragma once

#include "streams/sources/intake.hpp"

namespace deltaic::streams {

/// How far the rows of a block may raise the watermark.
using WatermarkHold = std::function<store::Time(const connectors::Block&)>;

struct Appended {
  std::uint64_t rows = 0;
  /// What they raise the watermark of their partitions to.
  store::Time watermark = store::kNoTime;
};

/// Moves rows to the end of a source without a key. `latest` has the latest event time of each partition, and
/// is kept up. Readers learn which watermark judges which rows; the source's own stays as it is.
Appended append_arrivals(store::Transaction& transaction, store::ObjectId source, Arrivals& arrivals,
                         std::vector<store::Time>& latest, const WatermarkHold& hold);

}  // namespace deltaic::streams
