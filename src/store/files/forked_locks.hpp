#pragma once

#include <sqlite3.h>

namespace deltaic::store {

/// The `xOpen` of a Unix VFS, also in a forked child.
///
/// SQLite keeps one record of its locks for each device and inode. A child inherits the records but not the
/// locks, so it would take none, and another process would remove the log under it. This shows SQLite another
/// device in each child.
int open_with_own_locks(sqlite3_vfs& vfs, const char* name, sqlite3_file* file, int flags, int* flags_given);

}  // namespace deltaic::store
