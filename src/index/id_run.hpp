// A run of ids: pairs of a hash and a row id, in that order, at about five bytes each. Numbers are
// little-endian.
//
//   run        entry..., directory, an `IdRunShape`
//   directory  for each bucket, and once more: the number of entries before it, in 5 bytes. A hash's
//              bucket is its top bits
//   entry      the other bits of the hash, and below them the id less the least, in as few bytes as fit
#pragma once

#include <functional>
#include <span>

#include "index/index.hpp"

namespace deltaic {

struct IdEntry {
  std::uint32_t hash = 0;
  std::int64_t id = 0;

  auto operator<=>(const IdEntry&) const = default;
};

/// How one run is cut up.
struct IdRunShape {
  static constexpr std::size_t kPlaceBytes = 5;

  /// Bounds on its ids, both included.
  std::int64_t first_id = 0;
  std::int64_t last_id = 0;
  std::uint32_t id_bits = 0;
  std::uint32_t bucket_bits = 0;

  std::uint64_t buckets() const { return std::uint64_t{1} << bucket_bits; }
  std::uint64_t bucket_of(std::uint32_t hash) const { return std::uint64_t{hash} >> (32 - bucket_bits); }
  std::uint64_t tag_of(std::uint32_t hash) const { return hash & (std::uint64_t{UINT32_MAX} >> bucket_bits); }
  std::size_t entry_bytes() const { return std::max<std::size_t>(1, (32 - bucket_bits + id_bits + 7) / 8); }
};

/// A view of a run of ids, for one statement.
class IdRun {
 public:
  /// Some of its entries, by their numbers.
  struct Span {
    std::uint64_t first = 0;
    std::uint64_t end = 0;
  };

  explicit IdRun(const Run& run);

  const IdRunShape& shape() const { return shape_; }

  /// Gives the entries of each hash. It fetches memory for many at once.
  void find(std::span<const std::uint32_t> hashes, Span* found) const;

  Span bucket(std::uint64_t number) const {
    constexpr std::uint64_t kMask = (std::uint64_t{1} << 8 * IdRunShape::kPlaceBytes) - 1;
    const char* in = bytes_.read(directory_ + number * IdRunShape::kPlaceBytes, 16);
    const Span span{load<std::uint64_t>(in) & kMask,
                    load<std::uint64_t>(in + IdRunShape::kPlaceBytes) & kMask};
    if (span.first > span.end || span.end > entries_) [[unlikely]]
      fail_as_cut();
    return span;
  }

  std::uint64_t tag(std::uint64_t entry) const { return word(entry) >> shape_.id_bits; }
  std::int64_t id(std::uint64_t entry) const {
    return shape_.first_id + static_cast<std::int64_t>(word(entry) & id_mask_);
  }

 private:
  std::uint64_t word(std::uint64_t entry) const {
    return load<std::uint64_t>(bytes_.read(entry * entry_bytes_, 8)) & entry_mask_;
  }
  Span with_tag(Span bucket, std::uint64_t wanted) const;

  Blob::View bytes_;
  IdRunShape shape_;
  std::uint64_t entries_;
  std::size_t entry_bytes_;
  std::uint64_t entry_mask_;
  std::uint64_t id_mask_;
  std::uint64_t directory_;
};

/// Reads several runs as one, in order. They must outlive it.
class IdCursor {
 public:
  IdCursor(std::span<const RunPtr> runs, std::uint32_t first_hash);

  bool valid() const { return !heads_.empty(); }
  const IdEntry& entry() const { return heads_.back().entry; }

  void next() {
    if (!heads_.back().advance()) return heads_.pop_back();
    for (auto at = heads_.end() - 1; at != heads_.begin() && at[-1].entry < at->entry; --at)
      std::iter_swap(at - 1, at);
  }

 private:
  struct Head {
    bool advance() {
      while (rest.first == rest.end) {
        if (++bucket == run->shape().buckets()) return false;
        rest = run->bucket(bucket);
      }
      entry = {static_cast<std::uint32_t>(bucket << (32 - run->shape().bucket_bits) | run->tag(rest.first)),
               run->id(rest.first)};
      ++rest.first;
      return true;
    }

    const IdRun* run;
    std::uint64_t bucket;
    IdRun::Span rest;
    IdEntry entry;
  };

  std::vector<IdRun> runs_;
  /// The one with the least entry is last.
  std::vector<Head> heads_;
};

class IdRunWriter {
 public:
  /// For about so many entries, whose ids lie between these two, both included.
  IdRunWriter(BlobSpace& space, std::uint64_t entries, std::int64_t least_id, std::int64_t greatest_id);

  /// Takes entries in order.
  void add(const IdEntry& entry) {
    ++counts_[shape_.bucket_of(entry.hash)];
    put(pending_.data() + used_,
        shape_.tag_of(entry.hash) << shape_.id_bits | static_cast<std::uint64_t>(entry.id - shape_.first_id));
    used_ += entry_bytes_;
    if (used_ + sizeof(std::uint64_t) > pending_.size()) flush();
  }

  /// Null if there was no entry.
  RunPtr finish();

 private:
  void flush();

  IdRunShape shape_;
  std::size_t entry_bytes_;
  BlobWriter blob_;
  std::pmr::vector<std::uint64_t> counts_;
  std::string pending_;
  std::size_t used_ = 0;
};

/// One run with the entries of all whose ids are to be kept, of which there are at most `most`. It may be
/// null.
RunPtr merge_id_runs(std::span<const RunPtr> runs, BlobSpace& space, std::uint64_t most,
                     const std::function<bool(std::int64_t)>& keep);

}  // namespace deltaic
