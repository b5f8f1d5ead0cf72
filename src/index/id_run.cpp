#include "index/id_run.hpp"

#include <bit>

#include "base/sizes.hpp"

namespace deltaic {
namespace {

IdRunShape shape_for(std::uint64_t entries, std::int64_t least_id, std::int64_t greatest_id) {
  const auto id_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(greatest_id - least_id)));
  // A bucket has 8 to 16 entries, unless an entry would then need more than a word.
  const int bucket_bits =
      std::clamp(std::max(static_cast<int>(std::bit_width(entries)) - 4, id_bits - 32), 0, 32);
  return {least_id, greatest_id, static_cast<std::uint32_t>(id_bits),
          static_cast<std::uint32_t>(bucket_bits)};
}

IdRunShape shape_of(const Blob& blob) {
  const auto shape = load<IdRunShape>(blob.read(blob.size() - sizeof(IdRunShape), sizeof(IdRunShape)));
  if (shape.bucket_bits > 32 || shape.id_bits > std::min<std::uint64_t>(63, 32 + shape.bucket_bits))
    fail_as_cut();
  return shape;
}

}  // namespace

IdRun::IdRun(const Run& run)
    : bytes_(*run.blob),
      shape_(shape_of(*run.blob)),
      entries_(run.entries),
      entry_bytes_(shape_.entry_bytes()),
      entry_mask_(UINT64_MAX >> (64 - 8 * entry_bytes_)),
      id_mask_((std::uint64_t{1} << shape_.id_bits) - 1),
      directory_(entries_ * entry_bytes_) {
  if (directory_ + (shape_.buckets() + 1) * IdRunShape::kPlaceBytes + sizeof shape_ != run.blob->size())
    fail_as_cut();
}

void IdRun::find(std::span<const std::uint32_t> hashes, Span* found) const {
  constexpr std::size_t kAtOnce = 64;
  for (std::size_t first = 0; first < hashes.size(); first += kAtOnce) {
    const std::size_t end = std::min(hashes.size(), first + kAtOnce);
    for (std::size_t i = first; i < end; ++i)
      bytes_.prefetch(directory_ + shape_.bucket_of(hashes[i]) * IdRunShape::kPlaceBytes);
    for (std::size_t i = first; i < end; ++i) {
      found[i] = bucket(shape_.bucket_of(hashes[i]));
      bytes_.prefetch(found[i].first * entry_bytes_);
      bytes_.prefetch(found[i].end * entry_bytes_);
    }
    for (std::size_t i = first; i < end; ++i) found[i] = with_tag(found[i], shape_.tag_of(hashes[i]));
  }
}

IdRun::Span IdRun::with_tag(Span bucket, std::uint64_t wanted) const {
  constexpr std::uint64_t kMostCounted = 32;
  if (const std::uint64_t count = bucket.end - bucket.first; count <= kMostCounted) {
    const char* in = bytes_.read(bucket.first * entry_bytes_, count * entry_bytes_ + 8);
    Span found{bucket.first, bucket.first};
    for (std::uint64_t i = 0; i < count; ++i, in += entry_bytes_) {
      const std::uint64_t own = (load<std::uint64_t>(in) & entry_mask_) >> shape_.id_bits;
      found.first += own < wanted ? 1 : 0;
      found.end += own <= wanted ? 1 : 0;
    }
    return found;
  }
  const auto first_from = [&](std::uint64_t least) {
    Span rest = bucket;
    while (rest.first < rest.end) {
      const std::uint64_t middle = (rest.first + rest.end) / 2;
      rest = tag(middle) < least ? Span{middle + 1, rest.end} : Span{rest.first, middle};
    }
    return rest.first;
  };
  return {first_from(wanted), first_from(wanted + 1)};
}

IdCursor::IdCursor(std::span<const RunPtr> runs, std::uint32_t first_hash) {
  runs_.reserve(runs.size());
  for (const RunPtr& stored : runs) {
    const IdRun& run = runs_.emplace_back(*stored);
    const std::uint64_t bucket = run.shape().bucket_of(first_hash);
    Head head{&run, bucket, run.bucket(bucket)};
    bool has_entry = head.advance();
    while (has_entry && head.entry.hash < first_hash) has_entry = head.advance();
    if (has_entry) heads_.push_back(head);
  }
  std::ranges::sort(heads_, std::greater(), &Head::entry);
}

IdRunWriter::IdRunWriter(BlobSpace& space, std::uint64_t entries, std::int64_t least_id,
                         std::int64_t greatest_id)
    : shape_(shape_for(entries, least_id, greatest_id)),
      entry_bytes_(shape_.entry_bytes()),
      blob_(space, BlobKind::kRunFile, sizes().inline_run_bytes),
      counts_(shape_.buckets() + 1, &space.memory()),
      pending_(std::min<std::uint64_t>(8 * entries + 32, 256 << 10), '\0') {}

void IdRunWriter::flush() { blob_.append({pending_.data(), std::exchange(used_, 0)}); }

RunPtr IdRunWriter::finish() {
  std::uint64_t entries = 0;
  for (const std::uint64_t count : counts_) {
    put(pending_.data() + used_, std::exchange(entries, entries + count));
    used_ += IdRunShape::kPlaceBytes;
    if (used_ + sizeof(std::uint64_t) > pending_.size()) flush();
  }
  if (entries == 0) return nullptr;
  flush();
  blob_.append({reinterpret_cast<const char*>(&shape_), sizeof shape_});
  return std::make_shared<const Run>(blob_.finish(), entries);
}

RunPtr merge_id_runs(std::span<const RunPtr> runs, BlobSpace& space, std::uint64_t most,
                     const std::function<bool(std::int64_t)>& keep) {
  std::uint64_t entries = 0;
  std::int64_t least = INT64_MAX;
  std::int64_t greatest = 0;
  for (const RunPtr& run : runs) {
    const IdRunShape shape = shape_of(*run->blob);
    entries += run->entries;
    least = std::min(least, shape.first_id);
    greatest = std::max(greatest, shape.last_id);
  }
  IdRunWriter writer(space, std::min(entries, most), least, greatest);
  for (IdCursor cursor(runs, 0); cursor.valid(); cursor.next()) {
    if (keep(cursor.entry().id)) writer.add(cursor.entry());
  }
  return writer.finish();
}

}  // namespace deltaic
