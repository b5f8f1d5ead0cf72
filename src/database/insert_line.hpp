#pragma once

#include <condition_variable>

#include "store/catalog/transaction.hpp"

namespace deltaic::database {

class Connection;

/// The small inserts that wait for the writer's turn. Most of what one costs is its refresh and its commit,
/// so the first in line runs them all in one transaction. Safe from any thread.
class InsertLine {
 public:
  struct Place {
    enum class State : std::uint8_t { kWaits, kIsTaken, kIsDone, kGoesAlone };

    Connection& connection;
    const std::function<void(store::Transaction&)>& body;
    /// Of the commit, which may have reached the disk.
    std::exception_ptr failure;
    bool is_in_commit = false;
    State state = State::kWaits;
    std::condition_variable woken;
  };
  using Group = std::vector<Place*>;

  /// True if it is the first, which must `take` the line and `dismiss` it. Any other waits for that, or for a
  /// few milliseconds if the first does not get the turn. Unless it is then done, it must run by itself.
  bool join(Place& place);
  /// The next to join is a first again.
  Group take();
  void dismiss(const Group& group);

 private:
  std::mutex mutex_;
  Group waiting_;
  /// And not yet dismissed.
  std::size_t taken_ = 0;
};

}  // namespace deltaic::database
