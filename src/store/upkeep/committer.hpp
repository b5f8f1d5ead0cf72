#pragma once

#include "store/upkeep/background_upkeep.hpp"
#include "store/catalog/catalog.hpp"

namespace deltaic::store {

/// Turns a transaction's objects, in `after`, into those of the next commit, and lists in `commit` what the
/// catalog must write for them. Each object that changed pays a bounded slice of its own upkeep here: its
/// segments are compacted, its runs merged and its history trimmed.
void prepare_commit(Storage& storage, BackgroundUpkeep& background, Snapshot& after, Catalog::Commit& commit);

/// The blobs of an object's rows and indexes, without those of its changelog.
std::vector<BlobPtr> blobs_of(const Object& object);

}  // namespace deltaic::store
