#pragma once

#include "store/upkeep/background_upkeep.hpp"
#include "store/files/blob_folder.hpp"

namespace deltaic::store {

/// Visits the indexes of an object's rows, and those of its operators.
template <class MaybeConstObject, class Visit>
void for_each_index(MaybeConstObject& object, Visit visit) {
  visit(object.contents.dead);
  if (object.contents.locator) visit(*object.contents.locator);
  for (auto& index : object.progress.indexes) visit(index);
}

/// Keeps an object's indexes short. A merge that is small beside the commit is done now.
void merge_due_runs(Object& object, BlobFolder& blobs, BackgroundUpkeep& background);

}  // namespace deltaic::store
