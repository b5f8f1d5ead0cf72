#include "store/files/lasting_locks.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <tuple>

namespace deltaic::store {
namespace {

/// SQLite's file format fixes these: the range of a shared lock on a database, and the byte of the log's
/// index that says it is in use.
constexpr off_t kSharedFirst = 0x40000002;
constexpr off_t kSharedSize = 510;
constexpr off_t kIndexInUse = 128;

class LastingLock {
 public:
  LastingLock(const std::filesystem::path& file, off_t start, off_t size)
      : descriptor_(::open(file.c_str(), O_RDONLY | O_CLOEXEC)) {
    range_.l_whence = SEEK_SET;
    range_.l_start = start;
    range_.l_len = size;
    set(F_RDLCK);
  }
  LastingLock(const LastingLock&) = delete;
  LastingLock& operator=(const LastingLock&) = delete;
  ~LastingLock() {
    // A forked child shares the lock. It must neither keep it from ending here, nor end it itself.
    if (getpid() == process_) set(F_UNLCK);
    if (descriptor_ >= 0) ::close(descriptor_);
  }

 private:
  /// Where this fails, SQLite's own lock still stands.
  void set(short type) {
    range_.l_type = type;
    if (descriptor_ >= 0) ::fcntl(descriptor_, F_OFD_SETLK, &range_);
  }

  int descriptor_;
  struct flock range_{};
  pid_t process_ = getpid();
};

struct LastingLocks {
  explicit LastingLocks(const std::filesystem::path& catalog)
      : database(catalog, kSharedFirst, kSharedSize), index(catalog.string() + "-shm", kIndexInUse, 1) {}

  LastingLock database;
  LastingLock index;
};

}  // namespace

std::shared_ptr<void> hold_lasting_locks(const std::filesystem::path& catalog) {
  // The connections of a process share them, since closing these descriptors ends SQLite's passing locks too.
  static std::mutex mutex;
  static std::map<std::tuple<pid_t, dev_t, ino_t>, std::weak_ptr<void>> held;
  struct stat status{};
  if (::stat(catalog.c_str(), &status) != 0) return nullptr;
  const std::scoped_lock lock(mutex);
  std::erase_if(held, [](const auto& locks) { return locks.second.expired(); });
  std::weak_ptr<void>& known = held[{getpid(), status.st_dev, status.st_ino}];
  std::shared_ptr<void> locks = known.lock();
  if (!locks) known = locks = std::make_shared<LastingLocks>(catalog);
  return locks;
}

}  // namespace deltaic::store
