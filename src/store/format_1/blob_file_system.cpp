#include "store/format_1/blob_file_system.hpp"

#include <cstring>
#include <mutex>
#include <unordered_map>

#include <duckdb/common/file_system.hpp>
#include <duckdb/storage/object_cache.hpp>

namespace deltaic::store {
namespace {

using duckdb::FileHandle;
using duckdb::idx_t;

constexpr std::string_view kScheme = "deltaic-blob://";

/// A file does not keep its blob, because cached Parquet metadata keeps files open.
using File = std::weak_ptr<const Blob>;

struct Handle final : FileHandle {
  Handle(duckdb::FileSystem& system, const std::string& name, duckdb::FileOpenFlags open_flags, File opened)
      : FileHandle(system, name, open_flags), file(std::move(opened)) {}
  void Close() override {}

  File file;
};

BlobPtr blob_of(FileHandle& handle) {
  BlobPtr blob = handle.Cast<Handle>().file.lock();
  if (!blob) throw duckdb::IOException("%s does not exist", handle.path);
  return blob;
}

}  // namespace

class BlobFileSystem::Adapter final : public duckdb::FileSystem {
 public:
  std::string add(File file) {
    const std::lock_guard lock(mutex_);
    if (files_.size() >= next_sweep_) {
      std::erase_if(files_, [](const auto& entry) { return entry.second.expired(); });
      next_sweep_ = 2 * files_.size() + 64;
    }
    std::string path = std::string(kScheme) + std::to_string(++added_);
    files_[path] = std::move(file);
    return path;
  }

  duckdb::unique_ptr<FileHandle> OpenFile(const std::string& path, duckdb::FileOpenFlags flags,
                                          duckdb::optional_ptr<duckdb::FileOpener> /*opener*/) override {
    const std::lock_guard lock(mutex_);
    const auto found = files_.find(path);
    if (found == files_.end()) throw duckdb::IOException("%s does not exist", path);
    return duckdb::make_uniq<Handle>(*this, path, flags, found->second);
  }

  void Read(FileHandle& handle, void* buffer, std::int64_t size, idx_t offset) override {
    const BlobPtr blob = blob_of(handle);
    if (size > 0) std::memcpy(buffer, blob->read(offset, size), size);
    blob->check_reads();
  }

  std::int64_t GetFileSize(FileHandle& handle) override {
    return static_cast<std::int64_t>(blob_of(handle)->size());
  }

  duckdb::FileMetadata Stats(FileHandle& handle) override {
    duckdb::FileMetadata metadata;
    metadata.file_size = GetFileSize(handle);
    metadata.last_modification_time = GetLastModifiedTime(handle);
    metadata.file_type = GetFileType(handle);
    return metadata;
  }

  using duckdb::FileSystem::Read;
  std::string GetName() const override { return "DeltaicBlobs"; }
  bool CanHandleFile(const std::string& path) override { return path.starts_with(kScheme); }
  std::string CanonicalizePath(const std::string& path,
                               duckdb::optional_ptr<duckdb::FileOpener> /*opener*/) override {
    return path;
  }
  bool CanSeek() override { return true; }
  bool OnDiskFile(FileHandle& /*handle*/) override { return true; }
  duckdb::FileType GetFileType(FileHandle& /*handle*/) override {
    return duckdb::FileType::FILE_TYPE_REGULAR;
  }
  duckdb::timestamp_t GetLastModifiedTime(FileHandle& /*handle*/) override { return duckdb::timestamp_t(0); }
  bool FileExists(const std::string& /*path*/, duckdb::optional_ptr<duckdb::FileOpener> /*opener*/) override {
    return false;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, File> files_;
  std::uint64_t added_ = 0;
  std::size_t next_sweep_ = 0;
};

BlobFileSystem::BlobFileSystem(duckdb::DatabaseInstance& duckdb) {
  // An instance can have only one, and cannot be asked for it.
  struct Registered final : duckdb::ObjectCacheEntry {
    static std::string ObjectType() { return std::string(kScheme); }  // NOLINT(readability-identifier-naming)
    std::string GetObjectType() override { return ObjectType(); }
    duckdb::optional_idx GetEstimatedCacheMemory() const override { return {}; }
    std::once_flag once;
    Adapter* adapter = nullptr;
  };
  const auto registered = duckdb.GetObjectCache().GetOrCreate<Registered>(Registered::ObjectType());
  std::call_once(registered->once, [&] {
    auto adapter = duckdb::make_uniq<Adapter>();
    registered->adapter = adapter.get();
    duckdb.GetFileSystem().RegisterSubSystem(std::move(adapter));
    // They are the store's own, whatever `enable_external_access` is set to.
    duckdb.config.AddAllowedDirectory(std::string(kScheme));
  });
  adapter_ = registered->adapter;
}

std::string BlobFileSystem::path_to_read(const BlobPtr& blob) { return adapter_->add(blob); }

}  // namespace deltaic::store
