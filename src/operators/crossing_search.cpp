#include "operators/crossing_search.hpp"

#include <numeric>

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/execution/expression_executor.hpp>

#include "store/rows/event_time.hpp"

namespace deltaic::operators {
namespace {

/// The starts of 1900 and 2200.
constexpr store::Time kFirstSearched = -25'567 * store::kOneDay;
constexpr store::Time kLastSearched = 84'006 * store::kOneDay;
/// Interpolation that has not found a crossing by then has met a value that moves in steps.
constexpr int kInterpolations = 7;

/// Some rows of a batch, each at a time of its own.
class TimedRows {
 public:
  TimedRows(duckdb::ClientContext& context, const duckdb::DataChunk& rows, std::vector<duckdb::sel_t> chosen,
            std::span<const store::Time> times)
      : context_(context), chosen_(std::move(chosen)) {
    chunk_.data.push_back(store::time_vector(times, duckdb::LogicalType::TIMESTAMP_TZ));
    for (const duckdb::Vector& column : rows.data)
      chunk_.data.emplace_back(column, duckdb::SelectionVector(chosen_.data(), chosen_.size()),
                               chosen_.size());
    chunk_.SetCardinalityUnsafe(chosen_.size());
  }
  /// All at one time.
  TimedRows(duckdb::ClientContext& context, const duckdb::DataChunk& rows, store::Time time)
      : TimedRows(context, rows, numbers_below(rows.size()), std::vector(rows.size(), time)) {}

  duckdb::Vector evaluate(const duckdb::Expression& value) {
    duckdb::Vector values(value.GetReturnType());
    duckdb::ExpressionExecutor(context_, value).ExecuteExpression(chunk_, values);
    values.Flatten();
    return values;
  }

  template <class Type = std::int64_t>
  CrossingSearch::Numbers numbers(const duckdb::Expression& value) {
    const duckdb::Vector values = evaluate(value);
    const auto* data = duckdb::FlatVector::GetData<Type>(values);
    CrossingSearch::Numbers found(chosen_.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!duckdb::FlatVector::IsNull(values, i)) found[i] = data[i];
    }
    return found;
  }

 private:
  static std::vector<duckdb::sel_t> numbers_below(std::size_t count) {
    std::vector<duckdb::sel_t> all(count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }

  duckdb::ClientContext& context_;
  std::vector<duckdb::sel_t> chosen_;
  duckdb::DataChunk chunk_;
};

/// Two times at which a row's test differs, with the distance between its sides at each.
struct Bracket {
  store::Time low = kFirstSearched;
  store::Time high = kLastSearched;
  std::optional<std::int64_t> low_distance;
  std::optional<std::int64_t> high_distance;

  store::Time next_try(bool interpolates) const {
    __extension__ using Wide = __int128;
    const Wide rise = Wide{high_distance.value_or(0)} - low_distance.value_or(0);
    if (interpolates && low_distance && high_distance && rise != 0) {
      const Wide span = high - low;
      const Wide step = std::max<Wide>(1, span / (rise < 0 ? -rise : rise));
      if (span > 2 * step)
        return low +
               static_cast<store::Time>(std::clamp(span * -Wide{*low_distance} / rise, step, span - step));
    }
    // Every zone's days and hours start at a quarter of an hour.
    constexpr store::Time kQuarter = 15 * duckdb::Interval::MICROS_PER_MINUTE;
    const store::Time middle = std::midpoint(low, high);
    store::Time quarter = middle - (middle - kFirstSearched) % kQuarter;
    if (quarter <= low) quarter += kQuarter;
    if (quarter == high) return high - 1;
    return quarter < high ? quarter : middle;
  }
};

}  // namespace

CrossingSearch::CrossingSearch(const plan::Crossing& crossing, const plan::Columns& columns)
    : test_(resolve(*crossing.test, columns)),
      outcome_(resolve(*crossing.outcome, columns)),
      distance_(resolve(*crossing.distance, columns)),
      slack_(resolve(*crossing.slack, columns)) {}

plan::Expr CrossingSearch::resolve(const duckdb::Expression& value, const plan::Columns& columns) {
  return plan::resolve(value, plan::united({plan::Crossing::kTime}, columns));
}

bool CrossingSearch::covers(store::Time time) {
  constexpr store::Time kYear = 365 * store::kOneDay;
  return time >= kFirstSearched + kYear && time < kLastSearched - kYear;
}

void CrossingSearch::add_places(duckdb::ClientContext& context, const duckdb::DataChunk& rows,
                                duckdb::DataChunk& placed) const {
  const std::vector<CrossingPlace> places = places_of(context, rows);
  for (const duckdb::Vector& column : rows.data) placed.data.push_back(duckdb::Vector::Ref(column));
  for (const auto part : {&CrossingPlace::slack, &CrossingPlace::time}) {
    duckdb::Vector& column = placed.data.emplace_back(duckdb::LogicalType::BIGINT, places.size());
    std::ranges::transform(places, duckdb::FlatVector::GetDataMutable<std::int64_t>(column), part);
    duckdb::FlatVector::SetSize(column, places.size());
  }
  placed.SetCardinalityUnsafe(places.size());
}

duckdb::Vector CrossingSearch::test_at(duckdb::ClientContext& context, const duckdb::DataChunk& rows,
                                       store::Time time) const {
  return value_at(context, *test_, rows, time);
}

duckdb::Vector CrossingSearch::value_at(duckdb::ClientContext& context, const duckdb::Expression& value,
                                        const duckdb::DataChunk& rows, store::Time time) {
  return TimedRows(context, rows, time).evaluate(value);
}

CrossingSearch::Numbers CrossingSearch::outcomes_at(duckdb::ClientContext& context,
                                                    const duckdb::DataChunk& rows, store::Time time) const {
  return TimedRows(context, rows, time).numbers<bool>(*test_);
}

std::vector<CrossingPlace> CrossingSearch::places_of(duckdb::ClientContext& context,
                                                     const duckdb::DataChunk& rows) const {
  constexpr CrossingPlace kUnknown{CrossingPlace::kErratic, 0};
  TimedRows first(context, rows, kFirstSearched);
  TimedRows last(context, rows, kLastSearched);
  const Numbers early = first.numbers(*outcome_);
  const Numbers late = last.numbers(*outcome_);
  std::vector<CrossingPlace> places(rows.size());
  std::vector<duckdb::sel_t> open;
  for (duckdb::sel_t row = 0; row < rows.size(); ++row) {
    if (!early[row] || !late[row]) {
      places[row] = kUnknown;
    } else if (early[row] != late[row]) {
      open.push_back(row);
    }
  }
  if (open.empty()) return places;

  const std::vector<duckdb::sel_t> crossing = open;
  const Numbers first_distances = first.numbers(*distance_);
  const Numbers last_distances = last.numbers(*distance_);
  std::vector<Bracket> brackets(rows.size());
  for (const duckdb::sel_t row : open)
    brackets[row] = {.low_distance = first_distances[row], .high_distance = last_distances[row]};
  std::vector<store::Time> times;
  for (int round = 0; !open.empty(); ++round) {
    times.clear();
    for (const duckdb::sel_t row : open) times.push_back(brackets[row].next_try(round < kInterpolations));
    TimedRows tried(context, rows, open, times);
    const Numbers outcomes = tried.numbers(*outcome_);
    const Numbers distances = round + 1 < kInterpolations ? tried.numbers(*distance_) : Numbers(open.size());
    for (std::size_t i = 0; i < open.size(); ++i) {
      Bracket& bracket = brackets[open[i]];
      const bool is_early = outcomes[i] == early[open[i]];
      (is_early ? bracket.low : bracket.high) = times[i];
      (is_early ? bracket.low_distance : bracket.high_distance) = distances[i];
    }
    std::erase_if(open, [&](duckdb::sel_t row) { return brackets[row].high - brackets[row].low == 1; });
  }

  const auto slacks_at = [&](store::Time Bracket::* end) {
    times.clear();
    for (const duckdb::sel_t row : crossing) times.push_back(brackets[row].*end);
    return TimedRows(context, rows, crossing, times).numbers(*slack_);
  };
  const Numbers slacks_before = slacks_at(&Bracket::low);
  const Numbers slacks = slacks_at(&Bracket::high);
  for (std::size_t i = 0; i < crossing.size(); ++i) {
    const store::Time slack = std::max(slacks_before[i].value_or(CrossingPlace::kErratic),
                                       slacks[i].value_or(CrossingPlace::kErratic));
    places[crossing[i]] = {slack, brackets[crossing[i]].high};
  }
  return places;
}

}  // namespace deltaic::operators
