#pragma once

#include "store/files/blob_folder.hpp"
#include "store/upkeep/background_upkeep.hpp"

namespace deltaic::store {

/// Keeps an object's indexes short. A merge that is small beside the commit is done now.
void merge_due_runs(Object& object, BlobFolder& blobs, BackgroundUpkeep& background);

}  // namespace deltaic::store
