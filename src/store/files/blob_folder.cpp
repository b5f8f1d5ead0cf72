#include "store/files/blob_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdlib>

#include "base/check.hpp"
#include "deltaic/error.hpp"

namespace deltaic::store {
namespace {

/// By `BlobKind`.
constexpr std::array<std::string_view, 4> kEndings{".run", ".run", ".parquet", ".cols"};

}  // namespace

BlobFolder::BlobFolder(FileSystem& files, MemoryBudget& memory, std::filesystem::path folder,
                       RecordLoader load_record)
    : files_(files), memory_(memory), folder_(std::move(folder)), load_record_(std::move(load_record)) {}

BlobFolder::~BlobFolder() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

void BlobFolder::hold_folder() {
  const int opened = ::open(folder_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (const int earlier = descriptor_.exchange(opened); earlier >= 0) ::close(earlier);
}

std::filesystem::path BlobFolder::path_of(const BlobRef& blob) {
  struct stat held{};
  struct stat found{};
  if (::fstat(descriptor_, &held) == 0 && ::stat(folder_.c_str(), &found) == 0 && found.st_ino != held.st_ino)
    throw StoreError(folder_.string() + " was replaced while the store was open; open the store again");
  return folder_ / std::to_string(blob.id).append(kEndings.at(static_cast<std::size_t>(blob.kind)));
}

BlobPtr BlobFolder::open(const BlobRef& blob) {
  const std::lock_guard lock(mutex_);
  forget_unused();
  auto& slot = open_[blob.id];
  BlobPtr opened = slot.lock();
  if (!opened) slot = opened = std::make_shared<const Blob>(*this, blob);
  return opened;
}

void BlobFolder::remember(const BlobPtr& blob) {
  const std::lock_guard lock(mutex_);
  forget_unused();
  open_[blob->ref().id] = blob;
}

void BlobFolder::forget_unused() {
  if (open_.size() < next_sweep_) return;
  std::erase_if(open_, [](const auto& entry) { return entry.second.expired(); });
  next_sweep_ = 2 * open_.size() + 64;
}

void BlobFolder::make_durable(std::span<const BlobPtr> blobs) {
  if (std::ranges::none_of(blobs, &Blob::needs_sync)) return;
  for (const BlobPtr& blob : blobs) {
    if (blob->needs_sync()) blob->sync();
  }
  const std::lock_guard lock(syncing_);
  if (failed_sync_) std::rethrow_exception(failed_sync_);
  try {
    files_.sync_folder(folder_);
  } catch (const StoreError&) {
    failed_sync_ = std::current_exception();
    throw;
  }
  std::ranges::for_each(blobs, &Blob::mark_synced);
}

void BlobFolder::remove_orphans(const std::function<bool(std::uint64_t)>& known) {
  for (const std::string& name : files_.list(folder_)) {
    std::uint64_t id = 0;
    const char* end = name.data() + name.size();
    const auto [rest, error] = std::from_chars(name.data(), end, id);
    const std::string_view ending(rest, end);
    const bool is_ours = error == std::errc() && std::ranges::count(kEndings, ending) > 0;
    if (is_ours && !known(id)) files_.remove(folder_ / name);
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  if (!folder_.empty()) std::filesystem::remove_all(folder_, ignored);
}

std::string ScratchFolder::load_record(const BlobRef& /*blob*/) {
  fail_internally("a scratch blob was committed");
}

const std::filesystem::path& ScratchFolder::folder() {
  const std::lock_guard lock(mutex_);
  if (folder_.empty()) {
    std::string name = std::filesystem::temp_directory_path() / "deltaic-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw StoreError("cannot create " + name + ": " + std::generic_category().message(errno));
    }
    folder_ = name;
  }
  return folder_;
}

}  // namespace deltaic::store
