#pragma once

#include <future>
#include <list>
#include <vector>

#include "store/blob_folder.hpp"
#include "store/transaction.hpp"

namespace deltaic::store {

/// Visits the indexes of an object's rows, and those of its operators.
template <class MaybeConstObject, class Visit>
void for_each_index(MaybeConstObject& object, Visit visit) {
  visit(object.contents.dead);
  if (object.contents.locator) visit(*object.contents.locator);
  for (auto& index : object.progress.indexes) visit(index);
}

/// Keeps indexes short. A merge that is small beside the commit is done within it. A larger one runs on a
/// thread of its own, and a later commit puts its result in place of its inputs.
class IndexMerger {
 public:
  explicit IndexMerger(BlobFolder& space) : space_(space) {}

  /// The three steps of a commit, in order. The last follows only one that succeeded.
  void install_finished(Snapshot& snapshot);
  void merge_due_runs(Object& object);
  void start_deferred();

  /// Waits for the running merges, and returns whether there were any.
  bool wait();

 private:
  struct Merge {
    ObjectId object = 0;
    std::vector<RunPtr> inputs;
    std::future<RunPtr> output;
  };
  void merge_due_runs(ObjectId object, Index& index);
  std::size_t first_free_run(const Index& index) const;

  BlobFolder& space_;
  std::list<Merge> deferred_;
  std::list<Merge> running_;
  /// Set once a merge has failed on its thread. Those after it are done within commits, which report errors.
  bool background_failed_ = false;
};

}  // namespace deltaic::store
