/// The methods that extend a chain. Each checks its part by binding it, so that a mistake is reported by the
/// call that makes it.
#include <duckdb/parser/expression/operator_expression.hpp>

#include "database/result_data.hpp"
#include "database/step_inputs.hpp"
#include "deltaic/text.hpp"
#include "frames/builder/builder_state.hpp"
#include "sql/folds.hpp"

namespace deltaic {
namespace {

using frames::Frame;
using frames::ScopeColumn;

/// Puts the texts in the places of `$1`, `$2` and so on, except inside string literals.
std::string fill_in(std::string_view form, const std::vector<std::string>& texts) {
  std::string result;
  bool quoted = false;
  for (std::size_t i = 0; i < form.size(); ++i) {
    quoted = quoted != (form[i] == '\'');
    const auto number =
        !quoted && form[i] == '$' && i + 1 < form.size() ? std::size_t(form[i + 1] - '1') : SIZE_MAX;
    if (number < texts.size()) {
      result.append("(").append(texts[number]).append(")");
      ++i;
    } else {
      result += form[i];
    }
  }
  return result;
}

std::vector<ScopeColumn> columns_named(const frames::Scope& scope, const std::vector<std::string>& names) {
  std::vector<ScopeColumn> columns;
  columns.reserve(names.size());
  for (const auto& name : names) columns.push_back(scope.columns[scope.find(name)]);
  return columns;
}

std::string value_list(const std::vector<ScopeColumn>& columns) {
  std::string list;
  for (const auto& column : columns) list.append(list.empty() ? "" : ", ").append(column.value->ToString());
  return list;
}

std::string running_window(const frames::Scope& scope, const std::vector<ScopeColumn>& groups,
                           const ScopeColumn& along) {
  std::vector<ScopeColumn> order{along};
  std::ranges::copy_if(scope.columns, std::back_inserter(order), [&](const ScopeColumn& column) {
    const auto is_same = [&](const ScopeColumn& other) { return other.value == column.value; };
    return column.is_output() && !is_same(along) && std::ranges::none_of(groups, is_same);
  });
  return (groups.empty() ? "" : "PARTITION BY " + value_list(groups) + " ") + "ORDER BY " +
         value_list(order) + " ROWS UNBOUNDED PRECEDING";
}

std::string whole_row(const frames::Scope& scope) {
  std::string fields;
  for (const auto& column : scope.output()) {
    fields.append(fields.empty() ? "{" : ", ")
        .append(sql_literal(column.name))
        .append(": ")
        .append(column.value->ToString());
  }
  return fields + "}";
}

void register_fold(const std::shared_ptr<const acc::Fold>& fold) {
  const auto step = [fold](std::string& state, const duckdb::Value& row) {
    return database::to_duckdb(
        fold->step(state, [&](CellVisitor& visitor) { database::visit_value(row, visitor); }));
  };
  sql::register_callback(fold->identity, {fold->initial_state, step});
}

}  // namespace

Builder::Builder(State state) : state_(std::make_shared<const State>(std::move(state))) {}

Builder::State Builder::State::over(Store::Impl& store, const std::string& name, std::optional<double> p) {
  if (p && (std::isnan(*p) || p < 0 || p > 1)) throw QueryError("p must be between 0 and 1");
  const auto parsed = sql::parse_name(name);
  return store.call([&](database::Connection& connection) {
    const auto object = frames::find_object(connection, parsed);
    const bool has_rows = object && store::has_rows(object->category());
    std::vector<std::string> columns;
    if (has_rows) {
      for (const auto& column : object->definition->columns) columns.push_back(column.name);
      database::StepInputs::note_read(connection.context(), object->id);
    } else {
      columns = frames::describe(connection, "FROM " + parsed.to_sql()).names;
    }
    State state{.store = &store,
                .frame = Frame(parsed.to_sql(), columns),
                .alias = parsed.name,
                .p = p,
                .hides_sources = !has_rows};
    if (has_rows) {
      state.spine = object;
      state.sources.push_back({object, p});
    }
    return state;
  });
}

views::QueryShape Builder::State::describe(const std::string& query) const {
  return store->call([&](database::Connection& connection) { return frames::describe(connection, query); });
}

/// A `WHERE` clause takes just those expressions that compute one value from one row.
void Builder::State::check_row_local(const std::vector<ScopeColumn>& columns) const {
  auto tested = frame;
  bool any = false;
  for (const auto& column : columns) {
    if (std::ranges::any_of(frame.scope().columns,
                            [&](const auto& known) { return known.value->Equals(*column.value); }))
      continue;
    tested.filter(duckdb::OperatorExpression(duckdb::ExpressionType::OPERATOR_IS_NULL, column.value->Copy())
                      .ToString());
    any = true;
  }
  try {
    if (any) describe(tested.selecting("1"));
  } catch (const QueryError& error) {
    if (std::string_view(error.what()).find("cannot contain aggregates") == std::string_view::npos) throw;
    throw QueryError(
        "an aggregate function does not compute a value from one row; use .aggregate() or .sql()");
  }
}

Builder::State Builder::State::next() const {
  auto state = *this;
  state.changed.reset();
  return state;
}

Builder::State Builder::State::over_query(const std::string& query) const {
  auto state = next();
  auto names = describe(query).names;
  duckdb::vector<std::string> distinct(names.begin(), names.end());
  duckdb::QueryResult::DeduplicateColumns(distinct);
  state.frame = Frame("(" + query + ")", distinct);
  state.spine = nullptr;
  state.groups.clear();
  state.key.reset();
  return state;
}

Builder Store::trickle(const std::string& name, std::optional<double> p) {
  return Builder(Builder::State::over(*impl_, name, p));
}

Builder Builder::alias(const std::string& name) const {
  auto state = state_->next();
  state.alias = name;
  state.frame.alias(name);
  return Builder(std::move(state));
}

Builder Builder::join(const Builder& other, const std::vector<JoinKey>& on, JoinKind how) const {
  if (other.state_->store != state_->store) throw QueryError("cannot join rows of another store");
  auto state = state_->next();
  state.frame.join(other.state_->frame, on, how);
  state.describe(state.frame.selecting("1"));
  std::ranges::copy(other.state_->sources, std::back_inserter(state.sources));
  state.hides_sources = state.hides_sources || other.state_->hides_sources;
  if (how == JoinKind::kRight || how == JoinKind::kFull) state.spine = nullptr;
  state.alias.clear();
  state.key.reset();
  return Builder(std::move(state));
}

Builder Builder::filter(const std::string& predicate) const {
  auto state = state_->next();
  state.frame.filter(state.frame.scope().resolve(predicate)->ToString());
  state.describe(state.frame.selecting("1"));
  return Builder(std::move(state));
}

Builder Builder::mutate(const Named<std::string>& columns) const {
  auto state = state_->next();
  std::vector<ScopeColumn> computed;
  computed.reserve(columns.size());
  for (const auto& [name, text] : columns) {
    computed.push_back({.name = name, .value = state.frame.scope().resolve(frames::parse_expression(text))});
  }
  state.check_row_local(computed);
  state.frame.mutate(std::move(computed));
  return Builder(std::move(state));
}

Builder Builder::select(const std::string& list) const {
  auto state = state_->next();
  auto selected = state.frame.scope().select(list);
  state.check_row_local(selected);
  state.frame.select(std::move(selected));
  return Builder(std::move(state));
}

Builder Builder::group_by(const std::vector<std::string>& columns) const {
  auto state = state_->next();
  for (const auto& name : columns) state.frame.scope().find(name);
  state.groups = columns;
  return Builder(std::move(state));
}

std::string agg::to_sql(const Metric& metric) { return fill_in(metric.sql, metric.inputs); }

Builder Builder::aggregate(const std::vector<std::string>& by, const Named<agg::Metric>& metrics) const {
  const auto& scope = state_->frame.scope();
  const auto groups = columns_named(scope, by.empty() ? state_->groups : by);
  std::vector<std::string> key;
  for (const auto& column : groups) key.push_back(column.name);
  std::vector<ScopeColumn> values;
  for (const auto& [name, metric] : metrics) {
    std::vector<std::string> inputs;
    for (const auto& input : metric.inputs) inputs.push_back(scope.resolve(input)->ToString());
    values.push_back({.name = name, .value = frames::parse_expression(fill_in(metric.sql, inputs))});
  }
  if (groups.empty() && values.empty()) throw QueryError("aggregate needs a metric, or columns to group by");
  auto state = state_->over_query(state_->frame.aggregating(groups, values));
  state.key = std::move(key);
  return Builder(std::move(state));
}

Builder Builder::along(const std::string& column) const {
  auto state = state_->next();
  state.frame.scope().find(column);
  state.along = column;
  return Builder(std::move(state));
}

Builder Builder::accumulate(const std::vector<std::string>& by, const Named<acc::Metric>& metrics) const {
  if (state_->along.empty()) throw QueryError("accumulate needs an order; call .along(column) first");
  auto state = state_->next();
  const auto& scope = state_->frame.scope();
  const auto& along = scope.columns[scope.find(state.along)];
  const auto window = running_window(scope, columns_named(scope, by.empty() ? state.groups : by), along);
  const auto axis = [&] {
    const auto value = along.value->ToString();
    return state.describe(state.frame.selecting(value)).types[0].IsTemporal() ? "epoch(" + value + ")"
                                                                              : value;
  };
  std::vector<ScopeColumn> running;
  for (const auto& [name, metric] : metrics) {
    if (metric.fold) register_fold(metric.fold);
    const auto input = metric.fold ? whole_row(scope) : scope.resolve(metric.input)->ToString();
    const auto call =
        fill_in(metric.sql, {input, window, metric.sql.find("$3") == std::string::npos ? "" : axis()});
    running.push_back({.name = name, .value = frames::parse_expression(call)});
  }
  state.frame.mutate(std::move(running));
  state.frame.nest();
  state.describe(state.frame.selecting("1"));
  state.spine = nullptr;
  state.groups.clear();
  return Builder(std::move(state));
}

Builder Builder::sql(const std::string& query) const {
  if (state_->alias.empty())
    throw QueryError("the query needs a name for the joined rows; call .alias(name) first");
  const auto statements = sql::split_script(query);
  if (statements.size() != 1) throw QueryError(".sql() takes one query");
  state_->store->call([&](database::Connection& connection) {
    return connection.session().user().ExtractStatements(statements[0]);
  });
  auto state = state_->over_query("WITH " + sql_identifier(state_->alias) + " AS NOT MATERIALIZED (" +
                                  to_sql() + ") SELECT * FROM (" + statements[0] + ")");
  state.hides_sources = true;
  return Builder(std::move(state));
}

}  // namespace deltaic
