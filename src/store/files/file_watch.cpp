#include "store/files/file_watch.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "deltaic/error.hpp"

namespace deltaic::store {

void FileWatch::start() noexcept {
  struct stat status{};
  if (!inode_ && ::stat(file_.c_str(), &status) == 0) inode_ = status.st_ino;
}

void FileWatch::note_size() noexcept { least_size_ = size().value_or(0); }

bool FileWatch::is_cut() const noexcept { return size().value_or(least_size_) < least_size_; }

std::uint64_t FileWatch::check() const {
  if (!inode_) return 0;
  const std::optional<std::uint64_t> found = size();
  if (found && *found >= least_size_) return *found;
  throw StoreError(file_.string() + (found ? " was cut" : " was removed or replaced") +
                   " while the store was open; " + std::string(remedy_));
}

std::optional<std::uint64_t> FileWatch::size() const noexcept {
  // Asking for a file's times makes Linux keep them exactly, and the next sync then has to write them too.
  struct statx status{};
  if (::statx(AT_FDCWD, file_.c_str(), 0, STATX_INO | STATX_SIZE, &status) != 0)
    return errno == ENOENT ? std::nullopt : std::optional(least_size_);
  if (status.stx_ino != inode_) return std::nullopt;
  return status.stx_size;
}

}  // namespace deltaic::store
