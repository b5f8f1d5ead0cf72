// The C library's calls that change files, led through the simulated disk. A call that is missing here shows
// in the sweep, which compares the log with the real folder.
#include <sys/syscall.h>

#include <cstdarg>
#include <string_view>

#include <linux/fcntl.h>

#include "simulated_disk.hpp"

// <unistd.h> would declare the functions below in ways that differ between builds.
extern "C" long syscall(long number, ...) noexcept;

namespace {

using deltaic::torture::SimulatedDisk;
using Kind = SimulatedDisk::Call::Kind;

std::string path_of(int descriptor) {
  std::error_code closed;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), closed);
}

long on_name(Kind kind, const char* path, const std::function<long()>& perform, const char* other = "") {
  if (!SimulatedDisk::is_watching() || *path == 0) return perform();
  return SimulatedDisk::intercept({kind, std::filesystem::absolute(path), 0, other}, perform);
}

long on_file(Kind kind, int descriptor, long offset, std::string_view bytes,
             const std::function<long()>& perform) {
  if (!SimulatedDisk::is_watching()) return perform();
  return SimulatedDisk::intercept(
      {kind, path_of(descriptor), static_cast<std::uint64_t>(offset), std::string(bytes)}, perform);
}

long open_file(const char* path, int flags, int mode) {
  const auto perform = [&] { return syscall(SYS_openat, AT_FDCWD, path, flags, mode); };
  if (SimulatedDisk::is_watching() && (flags & O_TRUNC) != 0 && std::filesystem::exists(path))
    return on_name(Kind::kTruncate, path, perform);
  return (flags & O_CREAT) != 0 ? on_name(Kind::kCreate, path, perform) : perform();
}

long position_of(int descriptor) {
  if (!SimulatedDisk::is_watching()) return 0;
  const bool appends = (syscall(SYS_fcntl, descriptor, F_GETFL) & O_APPEND) != 0;
  return syscall(SYS_lseek, descriptor, 0L, appends ? SEEK_END : SEEK_CUR);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const int mode = (flags & O_CREAT) != 0 ? va_arg(rest, int) : 0;
  va_end(rest);
  return static_cast<int>(open_file(path, flags, mode));
}

long write(int descriptor, const void* bytes, std::size_t size) {
  return on_file(Kind::kWrite, descriptor, position_of(descriptor), {static_cast<const char*>(bytes), size},
                 [&] { return syscall(SYS_write, descriptor, bytes, size); });
}

long pwrite(int descriptor, const void* bytes, std::size_t size, long offset) {
  return on_file(Kind::kWrite, descriptor, offset, {static_cast<const char*>(bytes), size},
                 [&] { return syscall(SYS_pwrite64, descriptor, bytes, size, offset); });
}

int ftruncate(int descriptor, long size) noexcept {
  return static_cast<int>(on_file(Kind::kTruncate, descriptor, size, {},
                                  [&] { return syscall(SYS_ftruncate, descriptor, size); }));
}

/// No test here loses real power, so none needs to wait for the real disk.
int fsync(int descriptor) {
  return static_cast<int>(on_file(Kind::kSync, descriptor, 0, {}, [] { return 0L; }));
}

int mkdir(const char* path, unsigned mode) noexcept {
  return static_cast<int>(
      on_name(Kind::kMakeFolder, path, [&] { return syscall(SYS_mkdirat, AT_FDCWD, path, mode); }));
}

int unlink(const char* path) noexcept {
  return static_cast<int>(
      on_name(Kind::kRemove, path, [&] { return syscall(SYS_unlinkat, AT_FDCWD, path, 0); }));
}

int rename(const char* from, const char* to) noexcept {
  return static_cast<int>(on_name(
      Kind::kRename, from, [&] { return syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0); }, to));
}

[[gnu::alias("open")]] int open64(const char* path, int flags, ...);
[[gnu::alias("pwrite")]] long pwrite64(int descriptor, const void* bytes, std::size_t size, long offset);
[[gnu::alias("ftruncate")]] int ftruncate64(int descriptor, long size) noexcept;
[[gnu::alias("fsync")]] int fdatasync(int descriptor);
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
