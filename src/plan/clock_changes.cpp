#include "plan/clock_changes.hpp"

#include <mutex>

#include <duckdb/execution/expression_executor.hpp>

#include "store/rows/event_time.hpp"

namespace deltaic::plan {
namespace {

/// From 1900 to 2040, counted from 1970. Later years only repeat the rules of daylight saving.
constexpr std::int64_t kDaysSurveyed = 25'567;

class ZoneOffsets {
 public:
  ZoneOffsets(const Builder& build, const std::string& zone)
      : local_(resolve(*build.call("timezone", constant(duckdb::Value(zone)),
                                   reference(0, duckdb::LogicalType::TIMESTAMP_TZ, "time")),
                       {0})),
        executor_(build.context(), *local_) {}

  /// For up to a batch of times.
  std::vector<store::Time> at(std::span<const store::Time> times) {
    duckdb::DataChunk input;
    input.data.push_back(store::time_vector(times, duckdb::LogicalType::TIMESTAMP_TZ));
    duckdb::Vector values(local_->GetReturnType());
    executor_.ExecuteExpression(input, values);
    std::vector<store::Time> offsets = store::read_times(values);
    for (std::size_t i = 0; i < times.size(); ++i) offsets[i] -= times[i];
    return offsets;
  }

  /// The first second after `before` that no longer has its offset, which `after` has not.
  store::Time change_between(store::Time before, store::Time after, store::Time offset) {
    constexpr store::Time kSecond = duckdb::Interval::MICROS_PER_SEC;
    while (after - before > kSecond) {
      const store::Time middle = before + (after - before) / kSecond / 2 * kSecond;
      (at({&middle, 1})[0] == offset ? before : after) = middle;
    }
    return after;
  }

 private:
  Expr local_;
  duckdb::ExpressionExecutor executor_;
};

ClockChanges survey_zone(const Builder& build, const std::string& zone) {
  using duckdb::Interval;
  ZoneOffsets zone_offsets(build, zone);
  ClockChanges changes;
  for (std::int64_t day = -kDaysSurveyed; day < kDaysSurveyed; day += std::int64_t{kBatchRows} - 1) {
    std::vector<store::Time> days(kBatchRows);
    std::ranges::generate(days, [next = day]() mutable { return next++ * Interval::MICROS_PER_DAY; });
    const std::vector<store::Time> offsets = zone_offsets.at(days);
    for (std::size_t i = 1; i < days.size(); ++i) {
      const store::Time by = offsets[i - 1] - offsets[i];
      changes.largest = std::max(changes.largest, std::abs(by));
      if (by <= 0) continue;
      const store::Time time = zone_offsets.change_between(days[i - 1], days[i], offsets[i - 1]);
      const store::Time hour = Interval::MICROS_PER_HOUR;
      const store::Time past_the_hour = ((time + offsets[i]) % hour + hour) % hour;
      if (past_the_hour + by > hour) changes.setbacks.push_back({time, by});
    }
  }
  return changes;
}

}  // namespace

const ClockChanges& clock_changes(const Builder& build, const std::string& zone) {
  static std::mutex mutex;
  static std::map<std::string, ClockChanges> surveyed;
  const std::scoped_lock lock(mutex);
  const auto known = surveyed.find(zone);
  return known != surveyed.end() ? known->second : surveyed[zone] = survey_zone(build, zone);
}

}  // namespace deltaic::plan
