#pragma once

#include <filesystem>

#include "store/catalog/storage.hpp"

namespace deltaic::store {

/// Copies the newest commit, with its history, into a missing or empty folder, and returns its version. It
/// checks what it copies. The folder becomes a store in one step at the end.
/// `reading` keeps another process from removing files meanwhile.
Version back_up(const Transaction& reading, const std::filesystem::path& folder,
                FileSystem& files = FileSystem::local());

}  // namespace deltaic::store
