#pragma once

namespace deltaic::store {

/// The name of a VFS for SQLite that is the default one, except that it gathers the writes to a log until
/// their sync. SQLite makes two system calls for each page, which together cost a small commit as much as
/// that sync.
///
/// A connection that writes through it must have `synchronous = FULL`, so that a commit is in the file before
/// other processes hear of it.
const char* buffering_vfs();

}  // namespace deltaic::store
