#pragma once

#include <chrono>

#include "database/connection.hpp"
#include "deltaic/pipeline.hpp"

namespace deltaic::projects {

/// Measures what an open transaction does from now on.
class StepClock {
 public:
  explicit StepClock(database::Connection& connection) : transaction_(connection.session().transaction()) {}

  StepReport report(std::string name, std::string kind) const {
    const auto now = transaction_.savepoint();
    StepReport report{.name = std::move(name), .outcome = "unchanged", .kind = std::move(kind)};
    now->objects.for_each_change(
        before_->objects, [&](const store::ObjectPtr& old, const store::ObjectPtr& object) {
          if (object && object->kind().is<store::Note>()) return;
          if (object)
            report.rows +=
                object->contents.position.changed_rows - (old ? old->contents.position.changed_rows : 0);
          if (!old || !object || report.rows > 0 || old->definition != object->definition)
            report.outcome = "changed";
        });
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

}  // namespace deltaic::projects
