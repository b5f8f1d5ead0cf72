#pragma once

#include <chrono>

#include "database/connection.hpp"

namespace deltaic::jobs {

/// Tells the user of a stream job what its output does not show: rows that were turned away, and rows that
/// wait.
class Watch {
 public:
  explicit Watch(database::Connection& connection) : connection_(connection), tally_(connection) {}

  /// Call between rounds. It says each thing only now and then, unless this `is_last`.
  void look(const store::Transaction& transaction, bool is_last);

 private:
  using Clock = std::chrono::steady_clock;
  struct Stall {
    store::Time watermark = store::kNoTime;
    Clock::time_point since = Clock::now();
  };

  void tell_of_waiting(const store::Transaction& transaction, const store::Object& source, bool is_last);

  database::Connection& connection_;
  database::Connection::Tally tally_;
  Clock::time_point next_telling_;
  std::map<store::ObjectId, Stall> stalls_;
};

}  // namespace deltaic::jobs
