#include "sql/prepared.hpp"

#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/main/prepared_statement_data.hpp>
#include <duckdb/parser/statement/execute_statement.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/planner.hpp>

#include <duckdb/parser/expression/cast_expression.hpp>
#include <duckdb/parser/expression/parameter_expression.hpp>
#include <duckdb/parser/expression/subquery_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/query_node/list.hpp>
#include <duckdb/parser/statement/list.hpp>
#include "sql/binding.hpp"
#include "sql/clock_watch.hpp"
#include "sql/direct_plan.hpp"
#include "sql/row_stream.hpp"

namespace deltaic::sql {
namespace {

using duckdb::StatementType;

/// Each row would be compared with each value of a long `IN` list, for which the optimizer has a hash join.
constexpr std::size_t kLongestPreparedText = 4096;
constexpr std::size_t kMostPlannedParameters = 64;
constexpr std::size_t kMostForms = 16;

/// A constant or a parameter, however it is cast.
bool is_value(const duckdb::Expression& expression) {
  if (duckdb::BoundCastExpression::IsCast(expression))
    return is_value(duckdb::BoundCastExpression::Child(expression.Cast<duckdb::BoundFunctionExpression>()));
  const auto sort = expression.GetExpressionClass();
  return sort == duckdb::ExpressionClass::BOUND_CONSTANT || sort == duckdb::ExpressionClass::BOUND_PARAMETER;
}

void add_outline(const duckdb::Expression& expression, std::string& outline) {
  outline += expression.GetReturnType().ToString() + ',';
  if (is_value(expression)) return;
  outline += static_cast<char>(expression.GetExpressionType());
  duckdb::ExpressionIterator::EnumerateChildren(
      expression, [&](const duckdb::Expression& child) { add_outline(child, outline); });
  outline += ')';
}

/// What a plan does and in which types, without its constants and parameters.
std::string outline_of(duckdb::LogicalOperator& plan) {
  std::string outline(1, static_cast<char>(plan.type));
  // A constant limit is no expression.
  if (plan.type != duckdb::LogicalOperatorType::LOGICAL_LIMIT) {
    duckdb::LogicalOperatorVisitor::EnumerateExpressions(
        plan,
        [&](duckdb::unique_ptr<duckdb::Expression>* expression) { add_outline(**expression, outline); });
  }
  for (const auto& child : plan.children) outline += outline_of(*child);
  return outline + ')';
}

duckdb::QueryNode* node_of(duckdb::SQLStatement& statement) {
  switch (statement.type) {
    case StatementType::INSERT_STATEMENT:
      return statement.Cast<duckdb::InsertStatement>().node.get();
    case StatementType::UPDATE_STATEMENT:
      return statement.Cast<duckdb::UpdateStatement>().node.get();
    case StatementType::DELETE_STATEMENT:
      return statement.Cast<duckdb::DeleteStatement>().node.get();
    case StatementType::MERGE_INTO_STATEMENT:
      return statement.Cast<duckdb::MergeIntoStatement>().node.get();
    case StatementType::SELECT_STATEMENT:
      return statement.Cast<duckdb::SelectStatement>().node.get();
    default:
      return nullptr;
  }
}

/// Casts each parameter to the type that it has been given. Nothing else tells that of `id + ?`.
void state_types(duckdb::SQLStatement& statement, const Parameters& parameters) {
  for_each_expression(statement, [&](duckdb::unique_ptr<duckdb::ParsedExpression>& part) {
    if (part->GetExpressionClass() != duckdb::ExpressionClass::PARAMETER) return;
    const duckdb::Value& given =
        parameters.at(part->Cast<duckdb::ParameterExpression>().Identifier()).GetValue();
    if (!given.IsNull()) part = duckdb::make_uniq<duckdb::CastExpression>(given.type(), std::move(part));
  });
}

/// DuckDB leaves hash tables and the like in a plan until it runs again.
void drop_states(const duckdb::PhysicalOperator& plan) {
  const_cast<duckdb::PhysicalOperator&>(plan).sink_state.reset();
  const_cast<duckdb::PhysicalOperator&>(plan).op_state.reset();
  for (const duckdb::PhysicalOperator& child : plan.GetChildren()) drop_states(child);
}

/// Runs `attempt` in a transaction of the context. A mistake that DuckDB finds is left for it to report, when
/// it runs the statement itself.
void try_in_transaction(duckdb::ClientContext& context, const std::function<void()>& attempt) {
  context.RunFunctionInTransaction([&] {
    try {
      attempt();
    } catch (const duckdb::Exception&) {
      return;
    }
  });
}

std::optional<std::uint64_t> write_directly(Session& session, const duckdb::SQLStatement& statement,
                                            Parameters& parameters) {
  std::optional<std::uint64_t> affected;
  try_in_transaction(session.context(), [&] {
    duckdb::PreparedStatement::VerifyParameters(parameters, statement.named_param_map);
    duckdb::BoundParameterMap bound_parameters(parameters);
    const auto binder = duckdb::Binder::CreateBinder(session.context());
    binder->SetParameters(bound_parameters);
    auto plan = binder->Bind(*statement.Copy()).plan;
    if (const auto direct = DirectPlan::of(session.context(), plan); direct && direct->writes())
      affected = direct->write(session.context(), session.transaction());
  });
  return affected;
}

duckdb::unique_ptr<duckdb::QueryResult> last_result(duckdb::unique_ptr<duckdb::QueryResult> result) {
  if (result->HasError()) rethrow(result->GetErrorObject());
  while (result->next) result = std::move(result->next);
  return result;
}

/// DuckDB's own loop spins while its workers are busy, and at a head those mostly wait for the shards.
void complete_without_spinning(duckdb::QueryResult& result) {
  result.Materialize();
  while (!result.HasError()) {
    const duckdb::QueryResultState state = result.ExecuteTask();
    if (state == duckdb::QueryResultState::FINISHED) break;
    if (state != duckdb::QueryResultState::NOT_READY) result.WaitForTask();
  }
  result.Complete();
}

/// `plan` is released once the statement has ended.
PreparedStatement::Outcome have_duckdb_run(Session& session,
                                           duckdb::unique_ptr<duckdb::SQLStatement> statement,
                                           const duckdb::QueryParameters& options, bool streams,
                                           std::shared_ptr<void> plan = {}) {
  if (!streams && !session.transaction().member().is_head())
    return last_result(session.context().Query(std::move(statement), options));
  auto submitted = session.context().Submit(std::move(statement), options);
  if (submitted->HasError()) rethrow(submitted->GetErrorObject());
  if (streams) return std::make_shared<RowStream>(session, std::move(submitted), std::move(plan));
  complete_without_spinning(*submitted);
  return last_result(std::move(submitted));
}

}  // namespace

void for_each_expression(duckdb::SQLStatement& statement,
                         const std::function<void(duckdb::unique_ptr<duckdb::ParsedExpression>&)>& visit) {
  using Iterator = duckdb::ParsedExpressionIterator;
  const std::remove_cvref_t<decltype(visit)> descend =
      [&](duckdb::unique_ptr<duckdb::ParsedExpression>& part) {
        Iterator::EnumerateChildren(*part, descend);
        if (part->GetExpressionClass() == duckdb::ExpressionClass::SUBQUERY)
          Iterator::EnumerateQueryNodeChildren(
              *part->Cast<duckdb::SubqueryExpression>().SubqueryMutable()->node, descend);
        visit(part);
      };
  if (duckdb::QueryNode* query = node_of(statement)) Iterator::EnumerateQueryNodeChildren(*query, descend);
}

/// The statement for one list of parameter types. With neither `direct` nor `planned`, it is bound at each
/// run.
struct PreparedStatement::Form {
  void bind(Session& session, const duckdb::SQLStatement& statement, Parameters& parameters) {
    duckdb::ClientContext& context = session.context();
    duckdb::PreparedStatement::VerifyParameters(parameters, statement.named_param_map);
    const ClockWatch clock(ClockWatch::Calls::kVolatile);
    duckdb::Planner with_constants(context);
    with_constants.parameter_data = parameters;
    with_constants.CreatePlan(statement.Copy());
    std::vector<store::ObjectId> tables;
    if (!with_constants.plan || !add_scanned_tables(*with_constants.plan, tables)) return;
    // Which shards a plan asks depends on its constants.
    if (std::ranges::any_of(
            tables, [&](store::ObjectId id) { return session.transaction().get(id)->is_on_shards(); }))
      return;
    reads_clock = clock.seen().has_value();
    if (parameters.empty()) return keep(session, statement, parameters, with_constants, tables);
    for (const bool states_types : {false, true}) {
      auto copy = statement.Copy();
      if (states_types) state_types(*copy, parameters);
      duckdb::Planner planner(context);
      planner.CreatePlan(std::move(copy));
      if (!planner.properties.bound_all_parameters ||
          outline_of(*planner.plan) != outline_of(*with_constants.plan))
        continue;
      planner.names = with_constants.names;
      return keep(session, statement, parameters, planner, tables);
    }
  }

  void keep(Session& session, const duckdb::SQLStatement& statement, const Parameters& parameters,
            duckdb::Planner& planner, const std::vector<store::ObjectId>& tables) {
    duckdb::ClientContext& context = session.context();
    values = planner.value_map;
    if (tries_direct) direct = DirectPlan::of(context, planner.plan);
    if (direct && !direct->can_run_again()) direct.reset();
    names = duckdb::IdentifiersToStrings(planner.names);
    const auto is_ours = [](const auto& database) { return database.first == kCatalogName; };
    // With the time as a constant, a scan can skip blocks, which saves more than the binding costs.
    if (reads_clock || !planner.plan || planner.properties.always_require_rebind ||
        values.size() > kMostPlannedParameters ||
        !std::ranges::all_of(planner.properties.modified_databases, is_ours))
      return;

    // So that look-ups can tell how many rows they give.
    set_values(context, parameters);
    planner.Optimize();
    auto data = duckdb::make_shared_ptr<duckdb::PreparedStatementData>(statement.type);
    data->properties = planner.properties;
    // The store's catalog has no version by which DuckDB could tell that the plan holds.
    data->properties.read_databases.clear();
    data->properties.modified_databases.clear();
    data->names = planner.names;
    data->types = planner.types;
    data->value_map = values;
    data->unbound_statement = statement.Copy();
    data->physical_plan = duckdb::PhysicalPlanGenerator(context).Plan(std::move(planner.plan));
    for (const store::ObjectId table : tables) sizes[table] = session.transaction().get(table)->contents.rows;
    planned = std::move(data);
  }

  /// A plan is made for tables of about their size.
  bool has_outgrown(const store::Transaction& transaction) const {
    constexpr std::uint64_t kFewRows = 1000;
    return std::ranges::any_of(sizes, [&](const auto& table) {
      const auto [least, most] = std::minmax({table.second, transaction.get(table.first)->contents.rows});
      return most > 2 * least + kFewRows;
    });
  }

  /// False if one does not fit its place.
  bool set_values(duckdb::ClientContext& context, const Parameters& parameters) {
    for (auto& [name, place] : values) {
      const duckdb::Value& given = parameters.at(name).GetValue();
      // The commonest cast, for which DuckDB's way takes several microseconds.
      if (given.type() == duckdb::LogicalType::INTEGER && place->return_type == duckdb::LogicalType::BIGINT &&
          !given.IsNull()) {
        place->SetValue(duckdb::Value::BIGINT(duckdb::IntegerValue::Get(given)));
        continue;
      }
      auto value = given.type() == place->return_type ? given : given.TryCastAs(context, place->return_type);
      if (!value) return false;
      place->SetValue(std::move(*value));
    }
    return true;
  }

  Outcome run_planned(Session& session, bool streams) {
    auto execute = duckdb::make_uniq<duckdb::ExecuteStatement>();
    const duckdb::Identifier name = execute->name = duckdb::Identifier("deltaic statement");
    execute->query = planned->unbound_statement->query;
    for (const auto& [parameter, place] : values) execute->bound_values[parameter] = *place;
    auto& known = duckdb::ClientData::Get(session.context()).prepared_statements;
    known[name] = planned;
    return have_duckdb_run(session, std::move(execute), {}, streams,
                           {nullptr, [&known, name, ran = planned](void*) {
                              known.erase(name);
                              drop_states(ran->physical_plan->Root());
                            }});
  }

  duckdb::identifier_map_t<duckdb::LogicalType> types;
  /// Of the definitions that it was bound against.
  std::optional<std::uint64_t> stamp;
  bool tries_direct = true;
  bool reads_clock = false;
  duckdb::bound_parameter_map_t values;
  std::vector<std::string> names;
  std::unique_ptr<DirectPlan> direct;
  duckdb::shared_ptr<duckdb::PreparedStatementData> planned;
  std::map<store::ObjectId, std::uint64_t> sizes;
};

PreparedStatement::PreparedStatement(duckdb::unique_ptr<duckdb::SQLStatement> statement)
    : statement_(std::move(statement)) {}
PreparedStatement::PreparedStatement(PreparedStatement&&) noexcept = default;
PreparedStatement& PreparedStatement::operator=(PreparedStatement&&) noexcept = default;
PreparedStatement::~PreparedStatement() = default;

bool PreparedStatement::writes_rows() const {
  const StatementType type = statement_->type;
  return type == StatementType::INSERT_STATEMENT || type == StatementType::UPDATE_STATEMENT ||
         type == StatementType::DELETE_STATEMENT || type == StatementType::MERGE_INTO_STATEMENT;
}

bool PreparedStatement::is_direct() const {
  return std::ranges::any_of(forms_, [](const Form& form) { return form.direct && form.direct->writes(); });
}

PreparedStatement::Form* PreparedStatement::form_for(Session& session, Parameters& parameters) {
  const auto form = std::ranges::find_if(forms_, [&](const Form& known) {
    return known.types.size() == parameters.size() &&
           std::ranges::all_of(parameters, [&](const auto& parameter) {
             // A NULL could change the types of a query's columns, but not what a write stores.
             const duckdb::Value& value = parameter.second.GetValue();
             const auto type = known.types.find(parameter.first);
             return type != known.types.end() && (type->second == value.type() ||
                                                  (value.IsNull() && known.direct && known.direct->writes()));
           });
  });
  if (form == forms_.end()) {
    if (forms_.size() == kMostForms) forms_.pop_back();
    auto& types = forms_.emplace_back().types;
    for (const auto& [name, parameter] : parameters) types[name] = parameter.GetValue().type();
    return nullptr;
  }
  const std::uint64_t stamp = session.transaction().savepoint()->objects.stamp();
  if (form->stamp != stamp || form->has_outgrown(session.transaction())) {
    *form = {std::move(form->types), stamp, form->tries_direct || (form->stamp && form->stamp != stamp)};
    for (const auto& [name, parameter] : parameters) form->types[name] = parameter.GetValue().type();
    try_in_transaction(session.context(), [&] { form->bind(session, *statement_, parameters); });
  }
  return &*form;
}

PreparedStatement::Outcome PreparedStatement::run(Session& session, Parameters& parameters, bool may_stream) {
  duckdb::ClientContext& context = session.context();
  const bool streams = may_stream && statement_->type == StatementType::SELECT_STATEMENT;
  // Whoever watches what is bound or planned must see each run.
  const bool is_plain = (writes_rows() || statement_->type == StatementType::SELECT_STATEMENT) &&
                        statement_->query.size() <= kLongestPreparedText && !session.is_watched() &&
                        context.config.replacement_scans.empty() && BindingScope::of(context) == nullptr;
  Form* form = is_plain ? form_for(session, parameters) : nullptr;
  std::optional<std::uint64_t> affected;
  if (form != nullptr && (form->direct || form->planned) && form->set_values(context, parameters)) {
    if (form->planned) return form->run_planned(session, streams);
    DirectPlan::Rows rows;
    try_in_transaction(context, [&] {
      if (form->direct->writes()) {
        affected = form->direct->write(context, session.transaction());
      } else {
        rows = form->direct->read(session.transaction());
      }
      if (!affected && !rows) *form = {std::move(form->types), std::nullopt, false};
    });
    if (rows) return NamedColumns{form->names, std::move(rows)};
  } else if (is_plain && writes_rows() && statement_->type != StatementType::MERGE_INTO_STATEMENT) {
    affected = write_directly(session, *statement_, parameters);
  }
  if (affected) return *affected;

  duckdb::QueryParameters options;
  if (!parameters.empty()) options.statement_args = parameters;
  return have_duckdb_run(session, statement_->Copy(), options, streams);
}

}  // namespace deltaic::sql
