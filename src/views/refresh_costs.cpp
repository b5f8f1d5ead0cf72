#include "views/refresh_costs.hpp"

namespace deltaic::views {
namespace {

/// With fewer rows either way is quick, and a time would tell more of the machine than of the view.
constexpr double kRowsWorthTiming = 100'000;
/// The time of a smaller change is mostly that of any refresh.
constexpr double kShareWorthTiming = 0.01;

double rows_read(const store::Transaction& transaction, const ViewProgram& program) {
  double rows = 0;
  for (const store::ObjectId input : program.inputs)
    rows += static_cast<double>(transaction.get(input)->contents.rows);
  return rows;
}

}  // namespace

double changed_share(const store::Object& input, const store::Position& since) {
  const store::Position& now = input.contents.position;
  const auto inserted = static_cast<double>(now.next_row_id - since.next_row_id);
  const double deleted = static_cast<double>(now.changed_rows - since.changed_rows) - inserted;
  const double rows = static_cast<double>(input.contents.rows) + std::max(0.0, deleted - inserted);
  return std::max(inserted, deleted) / std::max(1.0, rows);
}

double break_even(const store::Transaction& transaction, const store::Object& view,
                  const ViewProgram& program) {
  const double seen = view.progress.costs.break_even;
  return seen > 0 && rows_read(transaction, program) >= kRowsWorthTiming ? seen : store::Refreshing::kUsualP;
}

store::Costs costs_after(const store::Transaction& transaction, const store::Object& view,
                         const ViewProgram& program, bool was_build, double seconds) {
  store::Costs costs = view.progress.costs;
  const double rows = rows_read(transaction, program);
  if (rows < kRowsWorthTiming) return costs;
  if (was_build) {
    // A rebuild also compares its rows with the stored ones. If those are many, the first build tells little
    // of it.
    constexpr double kManyRows = 0.1;
    if (view.contents.rows == 0 &&
        static_cast<double>(transaction.get(view.id)->contents.rows) > kManyRows * rows)
      return costs;
    if (costs.build_seconds_per_row > 0) costs.break_even *= seconds / rows / costs.build_seconds_per_row;
    costs.build_seconds_per_row = seconds / rows;
    return costs;
  }
  double share = 0;
  for (const store::InputCursor& cursor : view.progress.cursors)
    share = std::max(share, changed_share(*transaction.get(cursor.input), cursor.position));
  if (share >= kShareWorthTiming && costs.build_seconds_per_row > 0)
    costs.break_even = std::max(2 * kShareWorthTiming, share * costs.build_seconds_per_row * rows / seconds);
  return costs;
}

}  // namespace deltaic::views
