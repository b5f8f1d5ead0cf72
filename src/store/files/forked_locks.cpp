#include "store/files/forked_locks.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <limits>

namespace deltaic::store {
namespace {

/// Zero except while this thread opens a file of ours, so other users of the library see no change.
thread_local dev_t device_mask = 0;

int fstat_with_masked_device(int descriptor, struct stat* status) {
  const int result = ::fstat(descriptor, status);
  if (result == 0) status->st_dev ^= device_mask;
  return result;
}

}  // namespace

int open_with_own_locks(sqlite3_vfs& vfs, const char* name, sqlite3_file* file, int flags, int* flags_given) {
  static const pid_t first_process = getpid();
  if (const pid_t process = getpid(); process != first_process) {
    vfs.xSetSystemCall(&vfs, "fstat", reinterpret_cast<sqlite3_syscall_ptr>(fstat_with_masked_device));
    device_mask = static_cast<dev_t>(process) << (std::numeric_limits<dev_t>::digits / 2);
  }
  const int status = vfs.xOpen(&vfs, name, file, flags, flags_given);
  device_mask = 0;
  return status;
}

}  // namespace deltaic::store
