#include "base/blob.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/hash.hpp"
#include "base/varint.hpp"
#include "deltaic/error.hpp"

namespace deltaic {
namespace {

constexpr std::size_t kWriteBytes = 64 * Blob::kPageBytes;

std::uint32_t page_checksum(std::string_view page) { return static_cast<std::uint32_t>(hash64(page)); }

std::uint64_t pages_in(std::uint64_t bytes) { return (bytes + Blob::kPageBytes - 1) / Blob::kPageBytes; }

void discard_file(BlobSpace& space, const BlobRef& ref) noexcept {
  try {
    space.files().remove(space.path_of(ref));
  } catch (const std::exception&) {
    return;  // The next writer removes every file that the catalog does not name.
  }
}

}  // namespace

BlobSpace::Reading::Reading(BlobSpace& space) : space_(space) {
  const std::lock_guard lock(space.reading_);
  epoch_ = space.epoch_.fetch_add(1, std::memory_order_relaxed) + 1;
  space.open_epochs_.insert(epoch_);
  const std::uint64_t oldest = *space.open_epochs_.begin();
  std::erase_if(space.files_read_, [&](const auto& file) { return file.second.second < oldest; });
}

BlobSpace::Reading::~Reading() {
  const std::lock_guard lock(space_.reading_);
  space_.open_epochs_.erase(epoch_);
}

void BlobSpace::Reading::check() const {
  const std::lock_guard lock(space_.reading_);
  if (space_.failed_read_.second >= epoch_) std::rethrow_exception(space_.failed_read_.first);
  for (const auto& [address, read] : space_.files_read_) {
    if (const auto file = read.second >= epoch_ ? read.first.lock() : nullptr) file->check_reads();
  }
}

void BlobSpace::note_read(const std::shared_ptr<const MappedFile>& file) {
  const std::lock_guard lock(reading_);
  if (!open_epochs_.empty()) files_read_[file.get()] = {file, epoch()};
}

void BlobSpace::note_last_read(const MappedFile& file, std::uint64_t epoch) noexcept {
  const std::lock_guard lock(reading_);
  try {
    if (!open_epochs_.empty() && epoch >= *open_epochs_.begin()) file.check_reads();
  } catch (const std::exception&) {
    if (epoch >= failed_read_.second) failed_read_ = {std::current_exception(), epoch};
  }
}

Blob::Blob(BlobSpace& space, BlobRef ref) : space_(space), ref_(ref), committed_(true) {}

Blob::Blob(BlobSpace& space, BlobRef ref, std::string record)
    : space_(space), ref_(ref), committed_(false), record_(std::move(record)) {}

Blob::~Blob() {
  if (mapping_) space_.note_last_read(*mapping_, looked_in_epoch_);
  if (!committed_ && ref_.kind != BlobKind::kInline) discard_file(space_, ref_);
}

const char* Blob::read(std::uint64_t offset, std::uint64_t size) const {
  const char* data = data_.load(std::memory_order_acquire);
  if (data == nullptr) data = load();
  check(offset <= ref_.size && size <= ref_.size - offset, "a read lies outside its blob");
  if (checked_) {
    if (looked_in_epoch_.load(std::memory_order_acquire) != space_.epoch()) look_at_file();
    for (std::uint64_t page = offset / kPageBytes; page * kPageBytes < offset + size; ++page) {
      if (!checked_[page].load(std::memory_order_relaxed)) check_page(data, page);
    }
  }
  return data + offset;
}

void Blob::check_reads() const {
  const std::lock_guard lock(mutex_);
  if (mapping_) mapping_->check_reads();
}

void Blob::sync() const {
  if (ref_.kind != BlobKind::kInline) space_.files().sync_file(space_.path_of(ref_));
}

std::string_view Blob::record() const {
  const std::lock_guard lock(mutex_);
  if (record_.empty() && ref_.size > 0) record_ = space_.load_record(ref_);
  return record_;
}

const char* Blob::load() const {
  const std::string_view kept = record();
  const std::lock_guard lock(mutex_);
  if (const char* data = data_.load()) return data;
  if (ref_.kind == BlobKind::kInline) {
    check(kept.size() == ref_.size, "a blob's record has the wrong size");
    data_ = kept.data();
    return kept.data();
  }
  looked_in_epoch_ = space_.epoch();
  auto mapping = space_.files().map(space_.path_of(ref_));
  if (mapping->bytes().size() != ref_.size) {
    throw StoreError(space_.path_of(ref_).string() + " is damaged: it has " +
                     std::to_string(mapping->bytes().size()) + " bytes, not " + std::to_string(ref_.size));
  }
  check(kept.size() == pages_in(ref_.size) * sizeof(std::uint32_t), "a file's checksums have the wrong size");
  mapping_ = std::move(mapping);
  space_.note_read(mapping_);
  checked_ = std::make_unique<std::atomic<bool>[]>(pages_in(ref_.size));
  data_ = mapping_->bytes().data();
  return mapping_->bytes().data();
}

void Blob::look_at_file() const {
  const std::lock_guard lock(mutex_);
  const std::uint64_t epoch = space_.epoch();
  if (looked_in_epoch_ == epoch) return;
  if (mapping_->was_altered()) std::fill_n(checked_.get(), pages_in(ref_.size), false);
  space_.note_read(mapping_);
  looked_in_epoch_ = epoch;
}

void Blob::check_page(const char* data, std::uint64_t page) const {
  const auto bytes = std::string_view(data, ref_.size).substr(page * kPageBytes, kPageBytes);
  if (page_checksum(bytes) != deltaic::load<std::uint32_t>(record_.data() + page * sizeof(std::uint32_t))) {
    throw StoreError(space_.path_of(ref_).string() + " is damaged: wrong checksum at byte " +
                     std::to_string(page * kPageBytes));
  }
  checked_[page].store(true, std::memory_order_relaxed);
}

BlobWriter::BlobWriter(BlobSpace& space, BlobKind file_kind, std::size_t inline_limit)
    : space_(space), ref_{space.allocate_id(), 0, file_kind}, inline_limit_(inline_limit) {}

BlobWriter::~BlobWriter() {
  if (file_) discard_file(space_, ref_);
}

void BlobWriter::append(std::string_view bytes) {
  ref_.size += bytes.size();
  if (ref_.size > inline_limit_ && buffer_.size() + bytes.size() >= kWriteBytes) {
    // Tops the buffer up to whole pages, so that the rest can go to the file without being copied.
    const std::size_t fill =
        std::min(bytes.size(), pages_in(buffer_.size()) * Blob::kPageBytes - buffer_.size());
    buffer_.append(bytes.substr(0, fill));
    bytes.remove_prefix(fill);
    const std::size_t buffered = buffer_.size() - buffer_.size() % Blob::kPageBytes;
    write_pages(std::string_view(buffer_).substr(0, buffered));
    buffer_.erase(0, buffered);
    const std::size_t direct = bytes.size() - bytes.size() % Blob::kPageBytes;
    write_pages(bytes.substr(0, direct));
    bytes.remove_prefix(direct);
  }
  buffer_.append(bytes);
}

void BlobWriter::write_pages(std::string_view bytes) {
  if (!file_) file_ = space_.files().create(space_.path_of(ref_));
  for (std::size_t start = 0; start < bytes.size(); start += Blob::kPageBytes) {
    const std::uint32_t checksum = page_checksum(bytes.substr(start, Blob::kPageBytes));
    checksums_.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  }
  file_->append(bytes);
}

BlobPtr BlobWriter::finish() {
  if (ref_.size <= inline_limit_) {
    ref_.kind = BlobKind::kInline;
    return std::make_shared<Blob>(space_, ref_, std::move(buffer_));
  }
  write_pages(buffer_);
  file_.reset();
  return std::make_shared<Blob>(space_, ref_, std::move(checksums_));
}

}  // namespace deltaic
