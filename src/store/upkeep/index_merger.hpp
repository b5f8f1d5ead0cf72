#pragma once

#include "store/catalog/transaction.hpp"
#include "store/files/blob_folder.hpp"
#include "store/upkeep/background_upkeep.hpp"

namespace deltaic::store {

/// Keeps an object's indexes short. A merge that is small beside the commit is done now.
void merge_due_runs(Object& object, BlobFolder& blobs, BackgroundUpkeep& background);

/// The same between the statements of a transaction, for the runs that it has added.
void merge_uncommitted_runs(Object& object, BlobSpace& blobs);

/// Leaves one run in each index, and no entry of a dead row.
void merge_all_runs(const Transaction& transaction, Object& object);

}  // namespace deltaic::store
