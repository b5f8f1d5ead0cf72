#include "store/rows/index_probe.hpp"

namespace deltaic::store {

IndexProbe::IndexProbe(const Index& entries) : entries_(entries) {
  runs_.reserve(entries.runs.size());
  for (const RunPtr& run : entries.runs) runs_.emplace_back(*run);
}

std::uint64_t IndexProbe::look_up(std::span<const std::uint32_t> hashes) {
  probes_ = hashes.size();
  found_.resize(runs_.size() * probes_);
  for (std::size_t run = 0; run < runs_.size(); ++run) {
    runs_[run].find(hashes, found_.data() + run * probes_);
    if (run > 0) entries_.runs[run]->reads.fetch_add((probes_ + 1) / 2, std::memory_order_relaxed);
  }
  std::uint64_t count = 0;
  for (const IdRun::Span& span : found_) count += span.end - span.first;
  return count;
}

}  // namespace deltaic::store
