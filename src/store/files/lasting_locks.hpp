#pragma once

#include <filesystem>
#include <memory>

namespace deltaic::store {

/// SQLite's locks belong to the process, which loses them all when it closes any descriptor of the file, as a
/// glob that reaches the catalog does. Another process would then take itself for the last, and remove the
/// log. So while the result lives, the two locks that SQLite holds for as long as a catalog is open are held
/// a second time, in a form that no other descriptor ends. Call it once the log is open, and drop it before
/// closing.
std::shared_ptr<void> hold_lasting_locks(const std::filesystem::path& catalog);

}  // namespace deltaic::store
