// Format 1 kept large pieces as Parquet, every deleted row in its change, and whole rows in its indexes. Such
// a store is read as it is, and turned into format 2 before anything else is written to it.
#pragma once

#include "store/upkeep/committer.hpp"

namespace deltaic::store {

/// Lets the storage read the pieces of format 1.
void read_format_1(Storage& storage, duckdb::DatabaseInstance& duckdb);

/// Does it in one commit, if the store is still of format 1, and returns once that is durable. Until then it
/// only adds files, which format 1 takes for orphans. `work_on` hears of each object.
void upgrade(Storage& storage, Committer& committer, Client& client,
             const std::function<void(const Object&)>& work_on);

}  // namespace deltaic::store
