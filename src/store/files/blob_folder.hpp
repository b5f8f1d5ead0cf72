#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <span>
#include <unordered_map>

#include "base/blob.hpp"

namespace deltaic::store {

/// Blobs whose files are in one folder, named by their id and their kind.
class BlobFolder final : public BlobSpace {
 public:
  using RecordLoader = std::function<std::string(std::uint64_t id)>;

  BlobFolder(FileSystem& files, MemoryBudget& memory, std::filesystem::path folder, RecordLoader load_record);
  BlobFolder(const BlobFolder&) = delete;
  BlobFolder& operator=(const BlobFolder&) = delete;
  ~BlobFolder() override;

  /// From now on `path_of` throws if another folder has taken this one's place, whose files it would name.
  void hold_folder();

  std::uint64_t allocate_id() override { return next_id_++; }
  std::filesystem::path path_of(const BlobRef& blob) override;
  FileSystem& files() override { return files_; }
  MemoryBudget& memory() override { return memory_; }
  std::string load_record(const BlobRef& blob) override { return load_record_(blob.id); }

  const std::filesystem::path& folder() const { return folder_; }
  std::uint64_t next_id() const { return next_id_; }
  void set_next_id(std::uint64_t id) { next_id_ = id; }

  /// A committed blob: the same object as before while that is in use, with all that it has loaded.
  BlobPtr open(const BlobRef& blob);
  void remember(const BlobPtr& blob);
  /// Syncs the files that need it, and then the folder. After that has failed once, it always does: the
  /// system reports a lost write only to whichever thread asks first.
  void make_durable(std::span<const BlobPtr> blobs);
  /// Removes the files of the blobs that are not `known`.
  void remove_orphans(const std::function<bool(std::uint64_t id)>& known);

 private:
  void forget_unused();

  FileSystem& files_;
  MemoryBudget& memory_;
  std::filesystem::path folder_;
  /// While it is open, no other folder can have its inode.
  std::atomic<int> descriptor_{-1};
  RecordLoader load_record_;
  std::atomic<std::uint64_t> next_id_{1};
  std::mutex mutex_;
  std::unordered_map<std::uint64_t, std::weak_ptr<const Blob>> open_;
  std::size_t next_sweep_ = 0;
  std::mutex syncing_;
  std::exception_ptr failed_sync_;
};

/// A private folder for files that no store keeps. It is made on first use, and removed with this object.
class ScratchFolder final : public BlobSpace {
 public:
  /// Its ids are above those of any store.
  static constexpr std::uint64_t kFirstId = std::uint64_t{1} << 62;

  explicit ScratchFolder(MemoryBudget& memory = MemoryBudget::unlimited()) : memory_(memory) {}
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() override;

  std::uint64_t allocate_id() override { return next_id_++; }
  std::filesystem::path path_of(const BlobRef& blob) override { return folder() / std::to_string(blob.id); }
  FileSystem& files() override { return FileSystem::local(); }
  MemoryBudget& memory() override { return memory_; }
  std::string load_record(const BlobRef& blob) override;

  const std::filesystem::path& folder();

 private:
  MemoryBudget& memory_;
  std::atomic<std::uint64_t> next_id_{kFirstId};
  std::mutex mutex_;
  std::filesystem::path folder_;
};

}  // namespace deltaic::store
