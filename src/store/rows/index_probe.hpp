#pragma once

#include "index/id_run.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::store {

/// Looks hashes up in an index of rows, on one thread and within one statement. It gives ids that may be
/// dead, or have another key. The index must outlive it.
class IndexProbe {
 public:
  explicit IndexProbe(const Index& entries);

  /// Returns how many ids there are for them in all.
  std::uint64_t look_up(std::span<const std::uint32_t> hashes);

  /// The same for one of the hashes.
  std::uint64_t count(std::size_t probe) const {
    std::uint64_t ids = 0;
    for (std::size_t at = probe; at < found_.size(); at += probes_) ids += found_[at].end - found_[at].first;
    return ids;
  }
  /// Gives those of one of the hashes, in ascending order and for as long as `visit` returns true.
  template <class Visit>
  void for_each_id(std::size_t probe, Visit visit) const {
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      const IdRun::Span span = found_[run * probes_ + probe];
      for (std::uint64_t entry = span.first; entry < span.end; ++entry) {
        if (!visit(runs_[run].id(entry))) return;
      }
    }
  }

 private:
  const Index& entries_;
  std::vector<IdRun> runs_;
  std::size_t probes_ = 0;
  std::vector<IdRun::Span> found_;
};

}  // namespace deltaic::store
