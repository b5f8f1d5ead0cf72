#include "index/run.hpp"

namespace deltaic {
namespace {

constexpr std::size_t kBlockBytes = 4096;
constexpr std::size_t kPaddingBytes = 16;
constexpr std::size_t kDirectoryEntryBytes = 16;
/// A part hands its blocks to the blob in pieces of this size, so that threads seldom wait for each other.
constexpr std::size_t kWriteBytes = std::size_t{256} << 10;
/// Past this size, a file and its sync cost less than writing the bytes twice through SQLite's log.
constexpr std::size_t kInlineLimit = std::size_t{256} << 10;

template <class T>
void append(std::string& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Directory::Directory(const Blob& blob) : blob_(&blob) {
  const std::uint64_t end = blob.size() - sizeof(std::uint32_t);
  blocks_ = load<std::uint32_t>(blob.read(end, sizeof(std::uint32_t)));
  data_ = blob.read(end - blocks_ * kDirectoryEntryBytes, blocks_ * kDirectoryEntryBytes);
}

void RunWriter::Part::add(const Entry& entry) {
  const std::size_t needed = used_ + kMaxVarintBytes + entry.bytes.size();
  if (needed > bytes_.size()) {
    bytes_.resize(std::max(needed, kBlockBytes));
    slots_.resize(kBlockBytes + Block::kSlotBytes);
  }
  put(put(&slots_[count_++ * Block::kSlotBytes], entry.hash), static_cast<std::uint16_t>(used_));
  const char* end = copy_bytes(put_varint(&bytes_[used_], zigzag(entry.weight)), entry.bytes);
  used_ = static_cast<std::size_t>(end - bytes_.data());
  if (used_ + count_ * Block::kSlotBytes >= kBlockBytes) close_block();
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
}

RunWriter::RunWriter(BlobSpace& space, std::size_t parts)
    : blob_(space, BlobKind::kRunFile, kInlineLimit), parts_(parts, Part(*this)) {}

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
  return std::make_shared<Run>(Run{blob_.finish(), entries});
}

}  // namespace deltaic
