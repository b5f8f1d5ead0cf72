#include "store/files/log_buffer.hpp"

#include <sqlite3.h>

#include <array>
#include <cstring>
#include <new>
#include <utility>

#include "store/files/forked_locks.hpp"

namespace deltaic::store {
namespace {

/// The Unix VFS takes less than 128 KiB in one write.
constexpr int kLogBufferBytes = 124 << 10;

sqlite3_vfs& default_vfs() {
  static sqlite3_vfs* const vfs = sqlite3_vfs_find(nullptr);
  return *vfs;
}

/// An open log. SQLite allocates it, with room behind it for the file of the default VFS.
struct BufferedLog : sqlite3_file {
  using Buffer = std::array<char, kLogBufferBytes>;

  static BufferedLog& of(sqlite3_file* file) { return *static_cast<BufferedLog*>(file); }
  sqlite3_file* file() { return reinterpret_cast<sqlite3_file*>(this + 1); }
  const sqlite3_io_methods& io() { return *file()->pMethods; }

  /// After a failure SQLite gives the transaction up, so the bytes are dropped either way.
  int flush() {
    return size == 0 ? SQLITE_OK : io().xWrite(file(), buffer->data(), std::exchange(size, 0), start);
  }

  template <auto kMethod, class... Arguments>
  static int passed_on(sqlite3_file* self, Arguments... arguments) {
    return (of(self).io().*kMethod)(of(self).file(), arguments...);
  }

  template <auto kMethod, class... Arguments>
  static int after_flush(sqlite3_file* self, Arguments... arguments) {
    const int status = of(self).flush();
    return status != SQLITE_OK ? status : passed_on<kMethod>(self, arguments...);
  }

  static int write(sqlite3_file* self, const void* bytes, int count, sqlite3_int64 offset) {
    BufferedLog& log = of(self);
    if (offset != log.start + log.size || log.size + count > kLogBufferBytes) {
      if (const int status = log.flush(); status != SQLITE_OK) return status;
      log.start = offset;
    }
    if (log.buffer == nullptr || count > kLogBufferBytes)
      return log.io().xWrite(log.file(), bytes, count, offset);
    std::memcpy(log.buffer->data() + std::exchange(log.size, log.size + count), bytes, count);
    return SQLITE_OK;
  }

  static int read(sqlite3_file* self, void* bytes, int count, sqlite3_int64 offset) {
    constexpr auto kRead = &sqlite3_io_methods::xRead;
    return (offset + count > of(self).start
                ? after_flush<kRead, void*, int, sqlite3_int64>
                : passed_on<kRead, void*, int, sqlite3_int64>)(self, bytes, count, offset);
  }

  /// What is still here was never committed.
  static int close(sqlite3_file* self) {
    delete of(self).buffer;
    return passed_on<&sqlite3_io_methods::xClose>(self);
  }

  /// Without one, writes go straight to the file.
  Buffer* buffer = nullptr;
  /// The place in the file of the buffered bytes.
  sqlite3_int64 start = 0;
  int size = 0;
};

constexpr sqlite3_io_methods kLogMethods{
    .iVersion = 1,
    .xClose = BufferedLog::close,
    .xRead = BufferedLog::read,
    .xWrite = BufferedLog::write,
    .xTruncate = BufferedLog::after_flush<&sqlite3_io_methods::xTruncate>,
    .xSync = BufferedLog::after_flush<&sqlite3_io_methods::xSync>,
    .xFileSize = BufferedLog::after_flush<&sqlite3_io_methods::xFileSize>,
    .xLock = BufferedLog::passed_on<&sqlite3_io_methods::xLock>,
    .xUnlock = BufferedLog::passed_on<&sqlite3_io_methods::xUnlock>,
    .xCheckReservedLock = BufferedLog::passed_on<&sqlite3_io_methods::xCheckReservedLock>,
    .xFileControl = BufferedLog::passed_on<&sqlite3_io_methods::xFileControl>,
    .xSectorSize = BufferedLog::passed_on<&sqlite3_io_methods::xSectorSize>,
    .xDeviceCharacteristics = BufferedLog::passed_on<&sqlite3_io_methods::xDeviceCharacteristics>,
};

int open_with_buffer(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
                     int* flags_given) {
  sqlite3_vfs& vfs = default_vfs();
  if ((flags & SQLITE_OPEN_WAL) == 0) return open_with_own_locks(vfs, name, file, flags, flags_given);
  auto* log = new (file) BufferedLog{};
  const int status = vfs.xOpen(&vfs, name, log->file(), flags, flags_given);
  if (log->file()->pMethods == nullptr) return status;
  log->pMethods = &kLogMethods;
  // On any other device SQLite pads a commit, and ends that write after the sync.
  if ((log->io().xDeviceCharacteristics(log->file()) & SQLITE_IOCAP_POWERSAFE_OVERWRITE) != 0)
    log->buffer = new (std::nothrow) BufferedLog::Buffer;
  return status;
}

}  // namespace

const char* buffering_vfs() {
  static sqlite3_vfs vfs = default_vfs();
  static const char* const name = [] {
    vfs.zName = "deltaic";
    vfs.szOsFile += sizeof(BufferedLog);
    vfs.xOpen = open_with_buffer;
    sqlite3_vfs_register(&vfs, 0);
    return vfs.zName;
  }();
  return name;
}

}  // namespace deltaic::store
