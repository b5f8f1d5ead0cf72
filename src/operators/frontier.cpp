#include "operators/frontier.hpp"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>

#include "store/rows/event_time.hpp"

namespace deltaic::operators {

using store::Time;

std::vector<Time> earliest_reached(duckdb::ClientContext& context, const plan::Frontier& frontier,
                                   store::ObjectId stream, std::span<const Time> times) {
  std::vector<Time> earliest(times.size(), store::kEndOfTime);
  // Times near the ends of the range would overflow an expression. A late one goes in as `kFarTime`, so
  // nothing after that is final until the end of time. An early one goes in as NULL, and reaches before all
  // times.
  constexpr Time kFarTime = store::kEndOfTime / 2;
  std::vector<Time> finite(times.begin(), times.end());
  for (Time& time : finite)
    time = time == store::kEndOfTime || time < -kFarTime ? store::kNoTime : std::min(time, kFarTime);
  for (const plan::FrontierPath& path : frontier) {
    if (path.input != stream) continue;
    duckdb::DataChunk input;
    duckdb::ExpressionIterator::VisitExpression<duckdb::BoundColumnRefExpression>(
        *path.earliest, [&](const duckdb::Expression& time) {
          if (input.data.empty()) input.data.push_back(store::time_vector(finite, time.GetReturnType()));
        });
    const plan::Expr expression = plan::resolve(*path.earliest, {0});
    duckdb::Vector values(expression->GetReturnType());
    duckdb::ExpressionExecutor(context, *expression).ExecuteExpression(input, values);
    const std::vector<Time> reached = store::read_times(values);
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (times[i] != store::kEndOfTime) earliest[i] = std::min(earliest[i], reached[i]);
    }
  }
  return earliest;
}

Time final_below(duckdb::ClientContext& context, const plan::Frontier& frontier,
                 const Watermarks& watermarks) {
  Time least = store::kEndOfTime;
  for (const auto& [stream, watermark] : watermarks)
    least = std::min(least, earliest_reached(context, frontier, stream, {&watermark, 1})[0]);
  return frontier.empty() ? store::kNoTime : least;
}

}  // namespace deltaic::operators
