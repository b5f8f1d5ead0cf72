#include "connectors/files/open_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connectors/contract/output.hpp"
#include "connectors/contract/uri.hpp"

namespace deltaic::connectors {

FileStatus status_from(const struct stat& found) {
#ifdef __APPLE__
  const timespec changed = found.st_ctimespec;
#else
  const timespec changed = found.st_ctim;
#endif
  return {found.st_ino, static_cast<std::uint64_t>(found.st_size),
          changed.tv_sec * 1'000'000'000 + changed.tv_nsec, S_ISREG(found.st_mode), S_ISDIR(found.st_mode)};
}

std::optional<FileStatus> status_of(const std::string& path) {
  struct stat found{};
  if (stat(path.c_str(), &found) == 0) return status_from(found);
  if (errno == ENOENT || errno == ENOTDIR) return std::nullopt;
  const std::string cause = std::strerror(errno);
  throw InputError("cannot read " + shown_path(path) + ": " + cause);
}

bool was_made_after([[maybe_unused]] const std::string& path, [[maybe_unused]] std::int64_t time) {
#ifdef STATX_BTIME
  struct statx found{};
  return statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &found) == 0 && (found.stx_mask & STATX_BTIME) != 0 &&
         found.stx_btime.tv_sec * 1'000'000'000 + found.stx_btime.tv_nsec > time;
#else
  return false;
#endif
}

OpenFile::OpenFile(const std::string& path, int flags)
    : name_(shown_path(path)), descriptor_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {
  check(descriptor_, "open");
}

OpenFile::OpenFile(int descriptor, std::string name) : name_(std::move(name)), descriptor_(descriptor) {
  check(descriptor_, "open");
}

OpenFile::~OpenFile() { close(descriptor_); }

FileStatus OpenFile::status() const {
  struct stat found{};
  check(fstat(descriptor_, &found), "read");
  return status_from(found);
}

void OpenFile::read_at(std::uint64_t offset, std::size_t size, std::string& out) const {
  const std::size_t start = out.size();
  out.resize(start + size);
  std::size_t done = 0;
  while (done < size) {
    const ssize_t count =
        pread(descriptor_, out.data() + start + done, size - done, static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    check(count, "read");
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  out.resize(start + done);
}

std::string OpenFile::read_at(std::uint64_t offset, std::size_t size) const {
  std::string bytes;
  read_at(offset, size, bytes);
  return bytes;
}

void OpenFile::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EPIPE) throw OutputClosed(name_ + " was closed by its reader");
    if (count < 0 && errno == EAGAIN) {
      pollfd writable{descriptor_, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (count >= 0 || errno != EINTR) {
      check(count, "write");
      bytes.remove_prefix(static_cast<std::size_t>(count));
    }
  }
}

void OpenFile::check(long result, const char* action) const {
  if (result >= 0) return;
  const std::string cause = std::strerror(errno);
  throw InputError(std::string("cannot ") + action + " " + name_ + ": " + cause);
}

void OpenFile::lock_for_sink() const {
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw InputError(name_ + " is being written by another sink");
}

int open_nameless_file() {
  std::string path = std::filesystem::temp_directory_path() / "deltaic-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  if (descriptor >= 0) unlink(path.c_str());
  return descriptor;
}

void sync_path(const std::string& path) {
  const OpenFile file(path, O_RDONLY);
  file.check(fsync(file.descriptor()), "sync");
}

}  // namespace deltaic::connectors
