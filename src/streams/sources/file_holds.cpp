#include "streams/sources/file_holds.hpp"

#include <ranges>

#include "connectors/formats/decoder.hpp"
#include "deltaic/error.hpp"
#include "store/rows/event_time.hpp"

namespace deltaic::streams {
namespace {

/// A file whose first records do not tell holds back everything.
store::Time first_time(connectors::Decoder& decoder, const connectors::Block& block, std::size_t column) {
  if (block.records.empty() && block.rows.empty()) return store::kNoTime;
  try {
    const connectors::Decoded decoded = decoder.decode(block);
    if (!decoded.faults.empty() || decoded.rows.empty()) return store::kNoTime;
    // The least of the first few, since one of them may be wild.
    store::Time least = store::kEndOfTime;
    for (const store::Time time : store::read_times(decoded.rows.front()->data[column])) {
      if (time != store::kNoTime) least = std::min(least, time);
    }
    return least < store::wall_clock() || decoded.rows.front()->size() > 1 ? least : store::kNoTime;
  } catch (const InputError&) {
    return store::kNoTime;
  }
}

}  // namespace

FileHolds::FileHolds(connectors::Input& input, const connectors::SourceSettings& settings,
                     const connectors::Schema& schema, duckdb::ClientContext& context) {
  const std::size_t column = schema.find(schema.event_time).value();
  std::vector<std::pair<std::string, store::Time>> firsts;
  input.peek([&](const connectors::Block& block) {
    connectors::Decoder decoder(settings, schema, context);
    firsts.emplace_back(block.origin, first_time(decoder, block, column));
  });
  for (const auto& [origin, time] : firsts | std::views::reverse) {
    if (!origin.empty()) holds_[origin] = earliest_;
    earliest_ = std::min(earliest_, time);
  }
}

store::Time FileHolds::after(const connectors::Block& block) const {
  const auto found = holds_.find(block.origin);
  return found == holds_.end() ? earliest_ : found->second;
}

}  // namespace deltaic::streams
