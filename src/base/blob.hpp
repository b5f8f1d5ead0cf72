// Everything that a store keeps beside its catalog is a blob: bytes that never change.
//
// A blob has a *record*, which the catalog keeps and checks. A small blob's record is its bytes, so that
// committing it costs no file and no further sync. A large blob is a file, and its record is the low 32 bits
// of the XXH3 of each 4 KiB page of that file, little-endian.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <algorithm>
#include <map>
#include <set>
#include "base/file_system.hpp"
#include "base/memory.hpp"

namespace deltaic {

/// Where a blob's bytes are, and the ending of its file's name.
enum class BlobKind : std::uint8_t { kInline, kRunFile, kParquetFile, kColumnFile };

/// What the catalog writes down to refer to a blob.
struct BlobRef {
  std::uint64_t id = 0;
  std::uint64_t size = 0;
  BlobKind kind = BlobKind::kInline;
};

/// The home of a store's blobs. It must outlive them, and be safe from any thread.
class BlobSpace {
 public:
  virtual ~BlobSpace() = default;
  /// An id that no blob of this store has or had.
  virtual std::uint64_t allocate_id() = 0;
  virtual std::filesystem::path path_of(const BlobRef& blob) = 0;
  virtual FileSystem& files() = 0;
  /// For the work that makes blobs, or reads them.
  virtual MemoryBudget& memory() = 0;
  /// The record of a committed blob, checked against its checksum.
  virtual std::string load_record(const BlobRef& blob) = 0;

  /// One statement's reading. Each starts an epoch, in which a blob's first read looks whether something else
  /// has altered its file.
  class Reading {
   public:
    explicit Reading(BlobSpace& space);
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;
    ~Reading();

    /// Throws a `StoreError` if a file that was read since the start has been cut or altered meanwhile.
    /// Whatever was made of its bytes, a result or an error, must then be dropped.
    void check() const;

   private:
    BlobSpace& space_;
    std::uint64_t epoch_ = 0;
  };

  void note_read(const std::shared_ptr<const MappedFile>& file);
  /// Checks a file that is about to be unmapped, if a `Reading` may depend on it.
  void note_last_read(const MappedFile& file, std::uint64_t epoch) noexcept;
  std::uint64_t epoch() const { return epoch_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> epoch_{0};
  std::mutex reading_;
  std::set<std::uint64_t> open_epochs_;
  /// These two have the last epoch in which a file was read.
  std::map<const MappedFile*, std::pair<std::weak_ptr<const MappedFile>, std::uint64_t>> files_read_;
  std::pair<std::exception_ptr, std::uint64_t> failed_read_;
};

/// Safe from any thread.
class Blob {
 public:
  static constexpr std::size_t kPageBytes = 4096;

  /// A committed blob. Nothing is loaded until it is read.
  Blob(BlobSpace& space, BlobRef ref);
  /// A new blob, whose file is removed with this object unless it has been committed.
  Blob(BlobSpace& space, BlobRef ref, std::string record);
  Blob(const Blob&) = delete;
  Blob& operator=(const Blob&) = delete;
  ~Blob();

  BlobSpace& space() const { return space_; }
  const BlobRef& ref() const { return ref_; }
  std::uint64_t size() const { return ref_.size; }

  /// The bytes from `offset`, valid while this object lives. Each page is checked the first time that it is
  /// read, and again if the file is altered; damage throws a `StoreError` that names the file.
  const char* read(std::uint64_t offset, std::uint64_t size) const;

  /// The same for many small reads in one statement. The blob must outlive it.
  class View {
   public:
    explicit View(const Blob& blob)
        : blob_(&blob), data_(blob.read(0, 0)), checked_(blob.checked_.get()), size_(blob.size()) {}

    const char* read(std::uint64_t offset, std::uint64_t size) const {
      const bool is_known = size - 1 < kPageBytes && offset < size_ && size <= size_ - offset &&
                            (checked_ == nullptr || (is_checked(offset) && is_checked(offset + size - 1)));
      return is_known ? data_ + offset : blob_->read(offset, size);
    }

    void prefetch(std::uint64_t offset) const {
      __builtin_prefetch(data_ + std::min(offset, size_));
      // GCC drops the calls of a function that does nothing but prefetch.
      asm volatile("");
    }

   private:
    bool is_checked(std::uint64_t offset) const {
      return checked_[offset / kPageBytes].load(std::memory_order_relaxed);
    }

    const Blob* blob_;
    const char* data_;
    const std::atomic<bool>* checked_;
    std::uint64_t size_;
  };

  /// As `BlobSpace::Reading::check`, for this blob in any epoch.
  void check_reads() const;

  /// To commit a new blob: `sync`, sync its folder, `mark_synced`, store its `record`, and then
  /// `mark_committed`.
  bool is_committed() const { return committed_; }
  void sync() const;
  void mark_synced() const { synced_ = true; }
  bool needs_sync() const { return ref_.kind != BlobKind::kInline && !synced_; }
  std::string_view record() const;
  void mark_committed(bool committed = true) const { committed_ = committed; }

 private:
  const char* load() const;
  void look_at_file() const;
  void check_page(const char* data, std::uint64_t page) const;

  BlobSpace& space_;
  BlobRef ref_;
  mutable std::atomic<bool> committed_;
  mutable std::atomic<bool> synced_{false};
  mutable std::mutex mutex_;
  mutable std::string record_;
  mutable std::shared_ptr<MappedFile> mapping_;
  mutable std::unique_ptr<std::atomic<bool>[]> checked_;
  mutable std::atomic<std::uint64_t> looked_in_epoch_{0};
  mutable std::atomic<const char*> data_{nullptr};
};

using BlobPtr = std::shared_ptr<const Blob>;

/// Writes one blob from start to end. Not safe from several threads at once.
class BlobWriter {
 public:
  /// The blob stays inline up to `inline_limit` bytes, and past that becomes a file of kind `file_kind`.
  BlobWriter(BlobSpace& space, BlobKind file_kind, std::size_t inline_limit);
  BlobWriter(const BlobWriter&) = delete;
  BlobWriter& operator=(const BlobWriter&) = delete;
  /// Removes the file of a blob that was not finished.
  ~BlobWriter();

  void append(std::string_view bytes);
  std::uint64_t size() const { return ref_.size; }
  BlobPtr finish();

 private:
  void write_pages(std::string_view bytes);

  BlobSpace& space_;
  BlobRef ref_;
  std::size_t inline_limit_;
  std::string buffer_;
  std::string checksums_;
  std::unique_ptr<WritableFile> file_;
};

}  // namespace deltaic
