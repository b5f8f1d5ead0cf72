#pragma once

#include <functional>
#include <future>
#include <list>

#include "store/catalog/transaction.hpp"

namespace deltaic::store {

/// Merges that are too large for the commit that finds them due. Each runs on a thread of its own, and a
/// later commit puts its result in place of its inputs.
class BackgroundUpkeep {
 public:
  /// Puts a result into the object as it has become, unless that has lost the inputs meanwhile.
  using Install = std::function<void(Object&)>;
  /// Leaves its files durable, so that the commit which installs them has nothing to wait for.
  using Work = std::function<Install()>;

  /// The three steps of a commit, in order. The last follows only one that succeeded.
  void install_finished(Snapshot& snapshot);
  /// After a failure on a thread, this runs the work at once, so that the commit reports the error.
  void defer(Object& object, BlobPtr last_input, Work work);
  void start_deferred();

  /// Whether this blob, and so those before it, must be left to a running merge.
  bool ends_a_merge(const BlobPtr& blob) const;
  /// Waits for the running merges, and returns whether there were any.
  bool wait();

 private:
  struct Merge {
    ObjectId object = 0;
    BlobPtr last_input;
    Work work;
    std::future<Install> result;
  };

  std::list<Merge> deferred_;
  std::list<Merge> running_;
  bool has_failed_ = false;
};

}  // namespace deltaic::store
