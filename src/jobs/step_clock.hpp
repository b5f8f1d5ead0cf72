#pragma once

#include <chrono>

#include "deltaic/pipeline.hpp"
#include "database/connection.hpp"

namespace deltaic::jobs {

/// Measures what an open transaction does from now on.
class StepClock {
 public:
  explicit StepClock(database::Connection& connection) : transaction_(connection.session().transaction()) {}

  StepReport report(std::string name) const {
    const auto now = transaction_.savepoint();
    StepReport report{.name = std::move(name), .outcome = "unchanged"};
    for (const auto& [id, object] : now->objects) {
      if (object->category() == store::Category::kNote) continue;
      const auto old = before_->objects.find(id);
      const bool is_new = !old;
      report.rows +=
          object->contents.position.changed_rows - (is_new ? 0 : old->contents.position.changed_rows);
      if (is_new || report.rows > 0 || old->definition != object->definition)
        report.outcome = "changed";
    }
    for (const auto& [id, object] : before_->objects) {
      if (!now->objects.contains(id)) report.outcome = "changed";
    }
    report.seconds = seconds();
    return report;
  }

  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  const store::Transaction& transaction_;
  store::Transaction::Savepoint before_ = transaction_.savepoint();
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace deltaic::jobs
