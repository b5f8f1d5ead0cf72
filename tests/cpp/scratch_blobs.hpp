#pragma once

#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "base/blob.hpp"
#include "base/check.hpp"

namespace deltaic {

/// A home for blobs that are never committed, in a folder that goes with it.
class ScratchBlobs final : public BlobSpace {
 public:
  explicit ScratchBlobs(MemoryBudget& memory = MemoryBudget::unlimited()) : memory_(memory) {
    files().create_folder(folder_);
  }
  ScratchBlobs(const ScratchBlobs&) = delete;
  ScratchBlobs& operator=(const ScratchBlobs&) = delete;
  ~ScratchBlobs() override { std::filesystem::remove_all(folder_); }

  std::uint64_t allocate_id() override { return ++last_id_; }
  std::filesystem::path path_of(const BlobRef& blob) override { return folder_ / std::to_string(blob.id); }
  FileSystem& files() override { return FileSystem::local(); }
  MemoryBudget& memory() override { return memory_; }
  std::string load_record(const BlobRef&) override { fail_internally("no scratch blob is committed"); }

 private:
  MemoryBudget& memory_;
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / ("deltaic-blobs-" + std::to_string(getpid()));
  std::atomic<std::uint64_t> last_id_{0};
};

}  // namespace deltaic
