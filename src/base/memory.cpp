#include "base/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>

#include "deltaic/error.hpp"

namespace deltaic {
namespace {

constexpr std::size_t kUncountedBytes = std::size_t{1} << 20;

void* map_temporary_file(std::size_t bytes) {
  std::string name = std::filesystem::temp_directory_path() / "deltaic-spill-XXXXXX";
  const int file = ::mkostemp(name.data(), O_CLOEXEC);
  int error = errno;
  void* start = MAP_FAILED;
  if (file >= 0) {
    ::unlink(name.c_str());
    // Without room set aside, a full disk would be a signal at some later store to memory.
    error = ::posix_fallocate(file, 0, static_cast<off_t>(bytes));
    if (error == 0) {
      start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
      error = errno;
    }
    ::close(file);
  }
  if (start != MAP_FAILED) return start;
  throw StoreError("cannot spill to " + name + ": " + std::generic_category().message(error) +
                   "; raise memory_limit, or set TMPDIR");
}

}  // namespace

bool MemoryBudget::Claim::grow_to(std::uint64_t bytes) {
  if (bytes <= bytes_) return true;
  if (!budget_.take(bytes - bytes_, bytes)) return false;
  bytes_ = bytes;
  return true;
}

MemoryBudget& MemoryBudget::unlimited() {
  static MemoryBudget instance;
  return instance;
}

bool MemoryBudget::take(std::uint64_t more, std::uint64_t then_held) {
  if ((taken_ += more) + then_held <= limit() / 2 && reserve(more)) return true;
  taken_ -= more;
  return false;
}

void MemoryBudget::give_back(std::uint64_t bytes) {
  if (bytes == 0) return;
  release(bytes);
  taken_ -= bytes;
}

void* MemoryBudget::do_allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes < kUncountedBytes) return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  if (take(bytes, bytes)) {
    try {
      return std::pmr::new_delete_resource()->allocate(bytes, alignment);
    } catch (const std::bad_alloc&) {
      give_back(bytes);
    }
  }
  void* start = map_temporary_file(bytes);
  const std::lock_guard lock(mutex_);
  mapped_.insert(start);
  return start;
}

void MemoryBudget::do_deallocate(void* start, std::size_t bytes, std::size_t alignment) {
  if (bytes >= kUncountedBytes) {
    const std::lock_guard lock(mutex_);
    if (mapped_.erase(start) > 0) return static_cast<void>(::munmap(start, bytes));
    give_back(bytes);
  }
  std::pmr::new_delete_resource()->deallocate(start, bytes, alignment);
}

}  // namespace deltaic
