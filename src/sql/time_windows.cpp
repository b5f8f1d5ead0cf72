#include "sql/time_windows.hpp"

#include <duckdb/catalog/default/default_table_functions.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>

namespace deltaic::sql {
namespace {

// The parameters have names that no column is likely to have, since a column would hide them.
const std::array<duckdb::DefaultTableMacro, 2> kMacros{{
    {DEFAULT_SCHEMA,
     "tumble",
     {"_table", "_time", "_size", nullptr},
     {{nullptr, nullptr}},
     "SELECT *, window_start + _size::INTERVAL AS window_end FROM ("
     "SELECT *, time_bucket(_size::INTERVAL, _time) AS window_start FROM query_table(_table))"},
    {DEFAULT_SCHEMA,
     "hop",
     {"_table", "_time", "_slide", "_size", nullptr},
     {{nullptr, nullptr}},
     "SELECT *, window_start + _size::INTERVAL AS window_end FROM ("
     "SELECT *, unnest(generate_series(time_bucket(_slide::INTERVAL, _time - _size::INTERVAL) + "
     "_slide::INTERVAL,"
     " _time + INTERVAL 0 SECOND, _slide::INTERVAL)) AS window_start FROM query_table(_table))"},
}};

constexpr std::size_t kMostSessionKeys = 8;
constexpr const char* kSessionColumn = "deltaic_session_column";

struct SessionGap final : duckdb::FunctionData {
  explicit SessionGap(store::Time span) : gap(span) {}
  duckdb::unique_ptr<FunctionData> Copy() const override { return duckdb::make_uniq<SessionGap>(gap); }
  bool Equals(const FunctionData& other) const override { return gap == other.Cast<SessionGap>().gap; }

  store::Time gap;
};

duckdb::unique_ptr<duckdb::FunctionData> bind_session(duckdb::BindAggregateFunctionInput& input) {
  const duckdb::Value given = input.GetArguments()[1]->IsFoldable() ? input.GetConstant(1) : duckdb::Value();
  const auto gap = given.IsNull() ? duckdb::interval_t{} : given.GetValue<duckdb::interval_t>();
  if (gap.months != 0 || duckdb::Interval::GetMicro(gap) <= 0)
    throw duckdb::BinderException(
        "the gap of a session must be a constant, positive interval of days or less");
  return duckdb::make_uniq<SessionGap>(duckdb::Interval::GetMicro(gap));
}

/// Some rows that lie next to each other in the order of time.
struct Stretch {
  bool has_rows;
  store::Time first;
  store::Time last;
  store::Time last_of_first_session;
  store::Time first_of_last_session;

  void add(Stretch other, store::Time gap) {
    if (!other.has_rows) return;
    if (!has_rows || other.first < first) std::swap(*this, other);
    if (!other.has_rows) return;
    const bool is_joined = other.first <= last || !are_apart(last, other.first, gap);
    if (is_joined && last_of_first_session == last) last_of_first_session = other.last_of_first_session;
    if (!is_joined || other.first_of_last_session != other.first)
      first_of_last_session = other.first_of_last_session;
    last = other.last;
  }
};

/// DuckDB gives these their names.
// NOLINTBEGIN(readability-identifier-naming)
template <bool kGivesEnd>
struct SessionBound {
  template <class State>
  static void Initialize(State& state) {
    state = {};
  }
  static bool IgnoreNull() { return true; }

  template <class, class, class State, class>
  static void Operation(State& state, const duckdb::timestamp_t& time, const duckdb::interval_t& /*gap*/,
                        duckdb::AggregateBinaryInput& input) {
    state.add({time.IsFinite(), time.value, time.value, time.value, time.value},
              session_gap(*input.input.bind_data));
  }

  template <class State, class>
  static void Combine(const State& source, State& target, duckdb::AggregateInputData& input) {
    target.add(source, session_gap(*input.bind_data));
  }

  template <class, class State>
  static void Finalize(State& state, duckdb::timestamp_t& result, duckdb::AggregateFinalizeData& data) {
    if (!state.has_rows) return data.ReturnNull();
    result.value = kGivesEnd ? session_end(state.last_of_first_session, session_gap(*data.input.bind_data))
                             : state.first_of_last_session;
  }
};
// NOLINTEND(readability-identifier-naming)

template <bool kGivesEnd>
duckdb::AggregateFunctionSet session_bound() {
  using duckdb::LogicalType;
  duckdb::AggregateFunctionSet overloads(kGivesEnd ? kSessionEnd : kSessionStart);
  for (const LogicalType& type :
       {LogicalType(LogicalType::TIMESTAMP), LogicalType(LogicalType::TIMESTAMP_TZ)}) {
    auto function =
        duckdb::AggregateFunction::BinaryAggregate<Stretch, duckdb::timestamp_t, duckdb::interval_t,
                                                   duckdb::timestamp_t, SessionBound<kGivesEnd>>(
            type, LogicalType::INTERVAL, type);
    function.SetBindCallback(bind_session);
    overloads.AddFunction(function);
  }
  return overloads;
}

/// Stands for its argument. A name in quotes would otherwise put all rows into one session.
duckdb::ScalarFunction session_column() {
  duckdb::ScalarFunction function(duckdb::Identifier(kSessionColumn), {duckdb::LogicalType::ANY},
                                  duckdb::LogicalType::ANY, duckdb::ScalarFunction::NopFunction);
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  function.SetBindExpressionCallback([](duckdb::FunctionBindExpressionInput& input) {
    const duckdb::Expression& column = *input.children[0];
    if (column.IsFoldable() && column.GetReturnType() == duckdb::LogicalType::VARCHAR)
      throw duckdb::BinderException(
          "the time and the keys of a session are columns, so write %s without quotes", column.ToString());
    return std::move(input.children[0]);
  });
  return function;
}

duckdb::unique_ptr<duckdb::CreateMacroInfo> session_macro(std::size_t keys) {
  std::vector<std::string> names;
  // Rows without a time are kept apart, and so get no window.
  std::string over = "(_time, _gap::INTERVAL) OVER (PARTITION BY ";
  const std::string checked = kSessionColumn + std::string("(");
  while (names.size() < keys)
    over += checked + names.emplace_back("_key" + std::to_string(names.size())) + "), ";
  over += "isfinite(" + checked + "_time)) ORDER BY _time RANGE BETWEEN ";
  const std::string query = "SELECT *, " + (kSessionStart + over) +
                            "UNBOUNDED PRECEDING AND CURRENT ROW) AS window_start, " + kSessionEnd + over +
                            "CURRENT ROW AND UNBOUNDED FOLLOWING) AS window_end FROM query_table(_table)";
  auto macro = duckdb::DefaultTableFunctionGenerator::CreateTableMacroInfo(
      {DEFAULT_SCHEMA, "session", {"_table", "_time", "_gap", nullptr}, {{nullptr, nullptr}}, query.c_str()});
  for (const std::string& name : names)
    macro->macros[0]->parameters.push_back(
        duckdb::make_uniq<duckdb::ColumnRefExpression>(duckdb::Identifier(name)));
  return macro;
}

}  // namespace

store::Time session_gap(const duckdb::FunctionData& bound) { return bound.Cast<SessionGap>().gap; }

void register_time_windows(duckdb::ExtensionLoader& loader) {
  for (const auto& macro : kMacros)
    loader.RegisterFunction(*duckdb::DefaultTableFunctionGenerator::CreateTableMacroInfo(macro));
  loader.RegisterFunction(session_column());
  loader.RegisterFunction(session_bound<false>());
  loader.RegisterFunction(session_bound<true>());
  const auto session = session_macro(0);
  for (std::size_t keys = 1; keys <= kMostSessionKeys; ++keys)
    session->macros.push_back(std::move(session_macro(keys)->macros[0]));
  loader.RegisterFunction(*session);
}

}  // namespace deltaic::sql
