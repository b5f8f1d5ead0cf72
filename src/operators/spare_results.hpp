// Results of the user's functions that no commit holds yet. A call can be slow or cost money, so a step that
// fails, is rolled back or is killed leaves its results for the next, in any process.
//
// They are in files of the store's folder `spare`, one for each step and function. A file's name is a hash of
// the function's, and one of its first entry. For each entry (see stored_calls.hpp) it has the size, in
// four bytes; the entry; and its hash, in eight. Nothing is synced, since a lost entry costs only a call.
//
// Only a transaction that is writing may use any of this.
#pragma once

#include "base/file_system.hpp"
#include "index/index.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::operators {

/// Those of one function, for one step.
class SpareResults {
 public:
  SpareResults(const store::Transaction& transaction, const std::string& function);

  /// What earlier steps have left.
  const Index& found() const { return found_; }
  void add(std::span<const std::string_view> entries);

 private:
  std::filesystem::path folder_;
  std::string prefix_;
  Index found_;
  std::unique_ptr<WritableFile> file_;
};

/// Call at a commit. Drops those that it holds, and of the others all but the largest.
void drop_held_results(const store::Transaction& transaction);
void drop_spare_results(const store::Transaction& transaction);

}  // namespace deltaic::operators
