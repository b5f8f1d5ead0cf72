#include "index/run.hpp"

#include "base/sizes.hpp"
#include "deltaic/error.hpp"

namespace deltaic {
namespace {

constexpr std::size_t kPaddingBytes = 16;
constexpr std::size_t kDirectoryEntryBytes = 16;
/// A part hands its blocks to the blob in pieces of this size, so that threads seldom wait for each other.
constexpr std::size_t kWriteBytes = std::size_t{256} << 10;

template <class T>
void append(std::string& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

void fail_as_cut() { throw StoreError("a file of the store was cut while it was read"); }

Directory::Directory(const Blob& blob) : blob_(&blob) {
  const std::uint64_t end = blob.size() - sizeof(std::uint32_t);
  blocks_ = load<std::uint32_t>(blob.read(end, sizeof(std::uint32_t)));
  if (blocks_ == 0) fail_as_cut();
  start_ = static_cast<std::ptrdiff_t>(end - blocks_ * kDirectoryEntryBytes);
  data_ = blob.read(start_, blocks_ * kDirectoryEntryBytes);
}

void Directory::prefetch_entry(std::size_t block, double share, double entries) const {
  // Hashes are spread evenly, so the entry is seldom more than this many bytes from its expected place.
  constexpr std::ptrdiff_t kMarginBytes = 2 * kCacheLineBytes;
  const double slots = entries * Block::kSlotBytes;
  const auto slot = static_cast<std::ptrdiff_t>(offset(block) + static_cast<std::uint64_t>(share * slots));
  const auto entry = static_cast<std::ptrdiff_t>(offset(block)) +
                     static_cast<std::ptrdiff_t>(slots + share * (size(block) - slots));
  const auto fetch_at = [&](std::ptrdiff_t at) {
    fetch(data_ + std::clamp<std::ptrdiff_t>(at - start_, -start_, 0));
  };
  for (std::ptrdiff_t off = -kCacheLineBytes; off <= kCacheLineBytes; off += kCacheLineBytes)
    fetch_at(slot + off);
  for (std::ptrdiff_t off = -kMarginBytes; off <= kMarginBytes; off += kCacheLineBytes) fetch_at(entry + off);
}

void RunWriter::Part::make_room(const Entry& entry) {
  bytes_.resize(kBlockBytes + kMaxVarintBytes + 2 * entry.bytes.size());
  slots_.resize(kBlockBytes + Block::kSlotBytes);
}

void RunWriter::Part::close_block() {
  const std::size_t start = closed_.size();
  append(closed_, static_cast<std::uint32_t>(count_));
  closed_.append(slots_.data(), count_ * Block::kSlotBytes);
  closed_.append(bytes_.data(), used_);
  places_.push_back(
      {load<std::uint32_t>(slots_.data()), start, static_cast<std::uint32_t>(closed_.size() - start)});
  entries_ += count_;
  count_ = used_ = 0;
  if (closed_.size() >= kWriteBytes) write_blocks();
}

void RunWriter::Part::write_blocks() {
  const std::lock_guard lock(run_->mutex_);
  for (; written_places_ < places_.size(); ++written_places_)
    places_[written_places_].offset += run_->blob_.size();
  run_->blob_.append(closed_);
  closed_.clear();
}

void RunWriter::Part::finish() {
  if (count_ > 0) close_block();
  if (!closed_.empty()) write_blocks();
  std::string().swap(closed_);
  std::vector<char>().swap(slots_);
  std::vector<char>().swap(bytes_);
}

RunWriter::RunWriter(BlobSpace& space, std::size_t parts)
    : blob_(space, BlobKind::kRunFile, sizes().inline_run_bytes), parts_(parts, Part(*this)) {}

RunPtr RunWriter::finish() {
  std::vector<Part::Place> places;
  std::uint64_t entries = 0;
  for (const Part& part : parts_) {
    places.insert(places.end(), part.places_.begin(), part.places_.end());
    entries += part.entries_;
  }
  if (entries == 0) return nullptr;
  std::string tail(kPaddingBytes, '\0');
  for (const auto& place : places) append(tail, place.first_hash);
  for (const auto& place : places) append(tail, place.offset);
  for (const auto& place : places) append(tail, place.size);
  append(tail, static_cast<std::uint32_t>(places.size()));
  blob_.append(tail);
  return std::make_shared<Run>(blob_.finish(), entries);
}

}  // namespace deltaic
