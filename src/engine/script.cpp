#include "engine/script.hpp"

#include <list>

#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/parser/statement/attach_statement.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/parser/statement/detach_statement.hpp>
#include <duckdb/parser/statement/transaction_statement.hpp>

#include "engine/first_types.hpp"
#include "engine/maintenance.hpp"
#include "engine/refresh.hpp"
#include "engine/result_builder.hpp"
#include "engine/streams/sinks.hpp"
#include "engine/streams/sources.hpp"
#include "engine/trial.hpp"
#include "engine/watermark_reset.hpp"
#include "engine/writes.hpp"
#include "sql/alter.hpp"
#include "sql/arrow_input.hpp"
#include "sql/definitions.hpp"
#include "sql/keyed_write.hpp"
#include "store/event_time.hpp"

namespace deltaic::engine {
namespace {

using duckdb::LogicalType;
using Intent = Session::Intent;
using sql::Parameters;

Parameters parameters_of(duckdb::ClientContext& context, Arguments& arguments) {
  Parameters parameters;
  for (const Value& value : arguments.params) {
    parameters.emplace(std::to_string(parameters.size() + 1), duckdb::BoundParameterData(to_duckdb(value)));
  }
  if (!arguments.param_row) return parameters;
  sql::ArrowReader reader(context, std::move(*arguments.param_row));
  const duckdb::DataChunk* row = reader.next();
  if (row == nullptr || row->size() != 1) throw InputError("the parameters must be exactly one row");
  for (std::size_t i = 0; i < row->ColumnCount(); ++i) {
    parameters.emplace(reader.names()[i], duckdb::BoundParameterData(row->GetValue(i, 0)));
  }
  return parameters;
}

/// `a.b` makes the schema `a` on demand, unless `a` is a database.
void make_schema_for(duckdb::ClientContext& context, store::Transaction& transaction,
                     const duckdb::CreateInfo& info) {
  const duckdb::QualifiedName& name = info.GetQualifiedName();
  if (info.temporary || info.type == duckdb::CatalogType::SCHEMA_ENTRY || name.Path().size() > 3) return;
  if (name.Schema().empty() || name.Schema() == store::kDefaultSchema) return;
  bool is_ours = name.Catalog() == sql::kCatalogName;
  if (name.Catalog().empty()) {
    context.RunFunctionInTransaction(
        [&] { is_ours = !duckdb::Catalog::GetCatalogEntry(context, name.Schema()); });
  }
  const store::Name schema{"", name.Schema().GetIdentifierName()};
  if (is_ours && !transaction.find(schema, store::ObjectKind::kSchema)) {
    transaction.create({.kind = store::ObjectKind::kSchema, .name = schema});
  }
}

void refuse_losing_the_catalog(const duckdb::SQLStatement& statement) {
  const bool detaches = statement.type == duckdb::StatementType::DETACH_STATEMENT &&
                        statement.Cast<duckdb::DetachStatement>().info->name == sql::kCatalogName;
  const bool replaces = statement.type == duckdb::StatementType::ATTACH_STATEMENT &&
                        statement.Cast<duckdb::AttachStatement>().info->on_conflict ==
                            duckdb::OnCreateConflict::REPLACE_ON_CONFLICT;
  if (detaches) throw QueryError("the store cannot be detached; close it instead");
  if (replaces) throw QueryError("ATTACH OR REPLACE is not supported; DETACH the database first");
}

/// Our own statements, and the queries of views, look for a bare name in the store's default schema. Under
/// another search path they would silently mean something else than the user's other statements do.
void refuse_another_search_path(duckdb::ClientContext& context, const sql::Statement& statement) {
  const auto* refresh = std::get_if<sql::Refresh>(&statement);
  if (std::holds_alternative<sql::ForDuckDb>(statement) ||
      std::holds_alternative<sql::Procedure>(statement) || (refresh != nullptr && !refresh->view)) {
    return;
  }
  for (const auto& entry : duckdb::ClientData::Get(context).catalog_search_path->GetSetPaths()) {
    if (entry.GetSchema() != store::kDefaultSchema ||
        !(entry.GetCatalog().empty() || entry.GetCatalog() == sql::kCatalogName)) {
      throw QueryError(
          "this statement needs the default search path; run RESET search_path, and name schemas");
    }
  }
}

/// A bucket ends a microsecond before the next, so a span is rounded up to whole milliseconds.
duckdb::Value as_interval(std::optional<store::Time> span) {
  constexpr store::Time kUnit = duckdb::Interval::MICROS_PER_MSEC;
  return span ? duckdb::Value::INTERVAL(duckdb::Interval::FromMicro((*span + kUnit - 1) / kUnit * kUnit))
              : duckdb::Value(LogicalType::INTERVAL);
}

/// Runs one statement of any sort.
class Dispatcher {
 public:
  Dispatcher(Session& session, Parameters parameters)
      : session_(session), parameters_(std::move(parameters)) {}

  Result operator()(sql::ForDuckDb& theirs) {
    duckdb::SQLStatement& statement = *theirs.statement;
    if (statement.type == duckdb::StatementType::TRANSACTION_STATEMENT) {
      return control(*statement.Cast<duckdb::TransactionStatement>().info);
    }
    refuse_losing_the_catalog(statement);
    if (session_.is_trial && !fit_to_trial(statement)) return ResultBuilder::nothing(context());
    std::optional<Result> result;
    session_.run(Intent::kMayWrite, [&](store::Transaction& transaction) {
      if (statement.type == duckdb::StatementType::CREATE_STATEMENT) {
        make_schema_for(context(), transaction, *statement.Cast<duckdb::CreateStatement>().info);
      }
      take_first_types(context(), transaction, statement, parameters_);
      if (const auto affected = sql::write_by_key(context(), transaction, statement, parameters_)) {
        result = ResultBuilder::count(context(), *affected);
        return;
      }
      const TableFromQuery new_table(context(), transaction, statement, parameters_);
      duckdb::QueryParameters options;
      if (!parameters_.empty()) options.statement_args = parameters_;
      const auto done = context().Query(std::move(theirs.statement), options);
      if (done->HasError()) sql::rethrow(done->GetErrorObject());
      new_table.leave_types_open(transaction);
      duckdb::QueryResult* last = done.get();
      while (last->next) last = last->next.get();
      result = ResultBuilder::of(context(), *last);
    });
    return *result;
  }

  Result operator()(const sql::CreateMaterializedView& statement) {
    std::optional<std::string> warning;
    Result result = change([&](store::Transaction& transaction) {
      session_.work_on(statement.name.to_string());
      if (statement.options.continuous) load_look_ups(session_, transaction, statement.query);
      warning = session_.views().create(transaction, statement);
    });
    if (warning && session_.on_warning) session_.on_warning(*warning);
    return result;
  }

  Result operator()(const sql::CreateConnector& statement) {
    if (session_.is_trial && statement.input) return ResultBuilder::nothing(context());
    return change([&](store::Transaction& transaction) {
      statement.input ? create_sink(session_, transaction, statement)
                      : create_source(session_, transaction, statement);
    });
  }

  Result operator()(const sql::AdvanceWatermark& statement) {
    return change([&](store::Transaction& transaction) {
      const store::ObjectPtr table = sql::require_rows(transaction, statement.table);
      const auto column = store::time_column(*table->definition);
      const bool has_zone = column && table->definition->columns[*column].type == LogicalType::TIMESTAMP_TZ;
      const duckdb::Value given =
          statement.time.CastAs(context(), has_zone ? LogicalType::TIMESTAMP_TZ : LogicalType::TIMESTAMP);
      const store::Time time = store::read_times(duckdb::Vector(given, duckdb::count_t(1)))[0];
      if (time == store::kNoTime)
        throw QueryError("advance_watermark needs a finite time, not " + given.ToString());
      store::advance_watermark(transaction, table->id, time);
    });
  }

  Result operator()(const sql::ResetWatermark& statement) {
    return reset_watermark(session_, statement.table);
  }

  Result operator()(const sql::Drop& statement) {
    return change([&](store::Transaction& transaction) {
      const auto kind = statement.kind == "sink" ? store::ObjectKind::kSink : store::ObjectKind::kTable;
      if (statement.if_exists && !transaction.find(statement.name, kind)) return;
      const store::ObjectPtr object = sql::require(transaction, statement.name, kind);
      if (object->kind_name() != statement.kind)
        throw QueryError(object->name() + " is a " + object->kind_name() + ", not a " + statement.kind);
      sql::drop_object(transaction, *object, statement.cascade);
    });
  }

  Result operator()(const sql::SetOptions& statement) {
    return change([&](store::Transaction& transaction) {
      const store::ObjectPtr object = sql::require_rows(transaction, statement.name);
      object->definition->is_source() ? alter_source(session_, transaction, *object, statement.options)
                                      : sql::set_options(transaction, *object, statement.options);
    });
  }

  Result operator()(const sql::Sync& statement) { return sync_table(session_, statement); }

  Result operator()(const sql::Refresh& statement) {
    ResultBuilder result(context(), {"name", "strategy", "reason", "rows_in", "rows_out", "seconds"},
                         {LogicalType::VARCHAR, LogicalType::VARCHAR, LogicalType::VARCHAR,
                          LogicalType::BIGINT, LogicalType::BIGINT, LogicalType::DOUBLE});
    for (const RefreshReport& report : refresh(session_, statement.view, statement.full)) {
      result.add_row({duckdb::Value(report.name), duckdb::Value(to_string(report.strategy)),
                      duckdb::Value(report.reason),
                      duckdb::Value::BIGINT(static_cast<std::int64_t>(report.rows_in)),
                      duckdb::Value::BIGINT(static_cast<std::int64_t>(report.rows_out)),
                      duckdb::Value::DOUBLE(report.seconds)});
    }
    return result.finish();
  }

  Result operator()(const sql::ExplainIncremental& statement) {
    Explanation explanation;
    session_.run(Intent::kMayWrite, [&](store::Transaction& transaction) {
      if (const auto* query = std::get_if<std::string>(&statement.subject)) {
        explanation = session_.views().explain(transaction, *query);
        return;
      }
      const store::ObjectPtr object = sql::require(transaction, std::get<store::Name>(statement.subject));
      explanation = object->kind() == store::ObjectKind::kMaterializedView
                        ? session_.views().explain(transaction, object->id)
                        : session_.views().explain(transaction, "FROM " + object->definition->name.to_sql());
    });
    ResultBuilder result(
        context(), {"incremental", "continuous", "time_column", "lookback", "lookahead", "reasons", "plan"},
        {LogicalType::BOOLEAN, LogicalType::BOOLEAN, LogicalType::VARCHAR, LogicalType::INTERVAL,
         LogicalType::INTERVAL, LogicalType::VARCHAR, LogicalType::VARCHAR});
    result.add_row({duckdb::Value::BOOLEAN(explanation.incremental),
                    duckdb::Value::BOOLEAN(explanation.continuous),
                    explanation.time_column ? duckdb::Value(*explanation.time_column)
                                            : duckdb::Value(LogicalType::VARCHAR),
                    as_interval(explanation.lookback), as_interval(explanation.lookahead),
                    duckdb::Value(explanation.reasons), duckdb::Value(explanation.plan)});
    return result.finish();
  }

  Result operator()(sql::Procedure procedure) {
    if (procedure == sql::Procedure::kVerify) return verify(session_);
    compact(session_);
    return ResultBuilder::nothing(context());
  }

 private:
  duckdb::ClientContext& context() { return session_.context(); }

  Result change(const std::function<void(store::Transaction&)>& body) {
    session_.run(Intent::kWrites, body);
    return ResultBuilder::nothing(context());
  }

  Result control(const duckdb::TransactionInfo& info) {
    if (info.type == duckdb::TransactionType::COMMIT) {
      session_.commit();
    } else if (info.type == duckdb::TransactionType::ROLLBACK) {
      session_.roll_back();
    } else if (info.modifier == duckdb::TransactionModifierType::TRANSACTION_READ_ONLY) {
      throw QueryError("BEGIN READ ONLY is not supported; open the store read-only instead");
    } else {
      session_.begin();
    }
    return ResultBuilder::nothing(context());
  }

  Session& session_;
  Parameters parameters_;
};

/// While it lives, a call's own listener hears the warnings.
class Listening {
 public:
  Listening(Session& session, const Arguments& arguments) : session_(session), usual_(session.on_warning) {
    if (arguments.on_warning) session.on_warning = arguments.on_warning;
  }
  Listening(const Listening&) = delete;
  Listening& operator=(const Listening&) = delete;
  ~Listening() { session_.on_warning = std::move(usual_); }

 private:
  Session& session_;
  std::function<void(const std::string&)> usual_;
};

}  // namespace

Result run_script(Session& session, const std::string& text, Arguments arguments) {
  duckdb::Connection& connection = session.database().user();
  std::vector<sql::Statement> statements = sql::parse_script(connection, text);
  Parameters parameters = parameters_of(session.context(), arguments);
  if (!parameters.empty() &&
      (statements.empty() || !std::holds_alternative<sql::ForDuckDb>(statements.back()))) {
    throw QueryError("this statement takes no parameters");
  }
  std::list<sql::NamedRows> tables;
  for (auto& [name, rows] : arguments.tables) {
    session.run(Intent::kMayWrite, [&, &table = name](const store::Transaction& transaction) {
      if (transaction.find({.name = table}))
        throw QueryError("the store has its own " + table + "; give the rows another name");
    });
    tables.emplace_back(connection, name, std::move(rows));
  }

  const Listening listening(session, arguments);
  std::optional<Result> result;
  for (sql::Statement& statement : statements) {
    session.storage().check_interrupt();
    session.work_on("");
    refuse_another_search_path(session.context(), statement);
    const bool is_last = &statement == &statements.back();
    result = std::visit(Dispatcher(session, is_last ? parameters : Parameters()), statement);
    if (arguments.on_result) arguments.on_result(*result);
  }
  return result ? *result : ResultBuilder::nothing(session.context());
}

}  // namespace deltaic::engine
