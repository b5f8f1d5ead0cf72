// Giving a store its shards.
#pragma once

#include "database/connection.hpp"

namespace deltaic::database {

/// Gives them to a store that is empty. Any other must have just so many.
void open_with_shards(Connection& connection, std::size_t shards);

/// Makes a new store of a backup in a folder, with this many shards. Returns its version.
store::Version restore_with_shards(const std::filesystem::path& backup, const std::filesystem::path& folder,
                                   std::size_t shards);

}  // namespace deltaic::database
