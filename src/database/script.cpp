#include "database/script.hpp"

#include <list>

#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>
#include <duckdb/parser/statement/attach_statement.hpp>
#include <duckdb/parser/statement/create_statement.hpp>
#include <duckdb/parser/statement/detach_statement.hpp>
#include <duckdb/parser/statement/transaction_statement.hpp>

#include "database/confined_statements.hpp"
#include "database/first_types.hpp"
#include "database/maintenance.hpp"
#include "database/refresh.hpp"
#include "database/result_builder.hpp"
#include "database/statement_sorts.hpp"
#include "database/trial.hpp"
#include "database/violations.hpp"
#include "database/watermark_reset.hpp"
#include "database/writes.hpp"
#include "sql/alter.hpp"
#include "sql/arrow_input.hpp"
#include "sql/definitions.hpp"
#include "sql/prepared.hpp"
#include "store/rows/event_time.hpp"
#include "streams/sinks/sinks.hpp"
#include "streams/sources/forgetting.hpp"
#include "streams/sources/sources.hpp"

namespace deltaic::database {
namespace {

using duckdb::LogicalType;
using Intent = Connection::Intent;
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
  if (is_ours && !transaction.find(schema, store::Category::kSchema)) {
    transaction.create({.kind = store::Schema{}, .name = schema});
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
  Dispatcher(Connection& connection, Parameters parameters)
      : connection_(connection), parameters_(std::move(parameters)) {}

  bool may_stream = false;
  /// In place of the result.
  std::shared_ptr<sql::RowStream> stream;

  Result operator()(sql::ForDuckDb& theirs) {
    duckdb::SQLStatement& statement = theirs.parsed();
    if (statement.type == duckdb::StatementType::TRANSACTION_STATEMENT) {
      return control(*statement.Cast<duckdb::TransactionStatement>().info);
    }
    refuse_losing_the_catalog(statement);
    if (connection_.trial && !fit_to_trial(statement)) return ResultBuilder::nothing(context());
    keep_setting_to_connection(statement);
    if (!can_run_again(theirs)) connection_.forget_scripts(reaches_other_connections(statement));
    connection_.has_temporary_objects |= creates_temporary(statement);
    const Intent intent = intent_of(connection_, theirs);
    if (intent == Intent::kReads && statement.type != duckdb::StatementType::SELECT_STATEMENT &&
        statement.type != duckdb::StatementType::SET_STATEMENT)
      connection_.note_temporary_change();

    sql::PreparedStatement::Outcome outcome;
    bool is_outdated = false;
    const auto body = [&](store::Transaction& transaction) {
      const std::shared_ptr<void> looking(nullptr, [&](void*) { is_outdated = transaction.is_outdated(); });
      if (statement.type == duckdb::StatementType::CREATE_STATEMENT) {
        make_schema_for(context(), transaction, *statement.Cast<duckdb::CreateStatement>().info);
      }
      take_first_types(context(), transaction, statement, parameters_);
      const TableFromQuery new_table(context(), transaction, statement, parameters_);
      outcome = theirs.run(connection_.session(), parameters_, may_stream);
      new_table.leave_types_open(transaction);
    };
    try {
      connection_.run(intent, body);
    } catch (const ConflictError&) {
      // It has come to write only after another's commit, and has changed nothing.
      if (!is_outdated || connection_.in_transaction()) throw;
      connection_.run(Intent::kWrites, body);
    }
    if (const auto* affected = std::get_if<std::uint64_t>(&outcome))
      return ResultBuilder::count(context(), *affected);
    if (auto* read = std::get_if<sql::PreparedStatement::NamedColumns>(&outcome))
      return ResultBuilder(context(), std::move(read->names), std::move(read->rows)).finish();
    if (auto* streamed = std::get_if<std::shared_ptr<sql::RowStream>>(&outcome)) {
      stream = std::move(*streamed);
      return Result(nullptr);
    }
    return ResultBuilder::of(context(), *std::get<0>(outcome));
  }

  Result operator()(const sql::CreateMaterializedView& statement) {
    std::optional<std::string> warning;
    Result result = change([&](store::Transaction& transaction) {
      connection_.work_on(statement.name.to_string());
      if (statement.kind.is<store::ContinuousTable>())
        connection_.endpoints().load_look_ups(transaction, statement.query);
      warning = connection_.views().create(transaction, statement);
      // A run tells of all its tests at its end.
      if (const store::ObjectPtr view = transaction.find(statement.name);
          has_violations(*view) && !connection_.is_running_as_one())
        warning = describe_violations(connection_, *view);
    });
    if (warning) connection_.warn(*warning, true);
    return result;
  }

  Result operator()(const sql::CreateConnector& statement) {
    if (connection_.trial && statement.input) return ResultBuilder::nothing(context());
    return change([&](store::Transaction& transaction) {
      statement.input ? streams::create_sink(connection_.host(), transaction, statement)
                      : streams::create_source(connection_.host(), transaction, statement);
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
    return reset_watermark(connection_, statement.table);
  }

  Result operator()(const sql::Drop& statement) {
    return change([&](store::Transaction& transaction) {
      const auto kind = statement.kind == "sink"  ? store::Category::kSink
                        : statement.kind == "run" ? store::Category::kRun
                                                  : store::Category::kTable;
      if (statement.if_exists && !transaction.find(statement.name, kind)) return;
      const store::ObjectPtr object = sql::require(transaction, statement.name, kind);
      if (object->kind().name() != statement.kind)
        throw QueryError(object->name() + " is a " + object->kind().name() + ", not a " + statement.kind);
      sql::drop_object(transaction, *object, statement.cascade);
    });
  }

  Result operator()(const sql::SetOptions& statement) {
    return change([&](store::Transaction& transaction) {
      const store::ObjectPtr object = sql::require_rows(transaction, statement.name);
      object->definition->is_source()
          ? streams::alter_source(connection_.host(), transaction, *object, statement.options)
          : sql::set_options(transaction, *object, statement.options);
    });
  }

  Result operator()(const sql::ForgetFiles& statement) {
    return change([&](store::Transaction& transaction) {
      streams::forget_files(connection_.host(), transaction,
                            *sql::require_rows(transaction, statement.source), statement.glob);
    });
  }

  Result operator()(const sql::Sync& statement) { return sync_table(connection_, statement); }

  Result operator()(const sql::Refresh& statement) {
    const Unconfined as_defined(connection_.session());
    RefreshRun run(connection_, {statement.view, statement.full});
    run.finish();
    return ResultBuilder::of(context(), run.reports());
  }

  Result operator()(const sql::ExplainIncremental& statement) {
    views::Explanation explanation;
    connection_.read([&](store::Transaction& transaction) {
      if (const auto* query = std::get_if<std::string>(&statement.subject)) {
        explanation = connection_.views().explain(transaction, *query);
        return;
      }
      const store::ObjectPtr object = sql::require(transaction, std::get<store::Name>(statement.subject));
      explanation =
          object->category() == store::Category::kMaterializedView
              ? connection_.views().explain(transaction, object->id)
              : connection_.views().explain(transaction, "FROM " + object->definition->name.to_sql());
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
    if (procedure == sql::Procedure::kVerify) return verify(connection_);
    compact(connection_);
    return ResultBuilder::nothing(context());
  }

 private:
  duckdb::ClientContext& context() { return connection_.context(); }

  Result change(const std::function<void(store::Transaction&)>& body) {
    connection_.run(Intent::kWrites, body);
    return ResultBuilder::nothing(context());
  }

  Result control(const duckdb::TransactionInfo& info) {
    if (info.type == duckdb::TransactionType::COMMIT) {
      connection_.commit();
    } else if (info.type == duckdb::TransactionType::ROLLBACK) {
      connection_.roll_back();
    } else if (info.modifier == duckdb::TransactionModifierType::TRANSACTION_READ_ONLY) {
      connection_.begin_read_only();
    } else {
      const bool writes = info.modifier == duckdb::TransactionModifierType::TRANSACTION_READ_WRITE;
      connection_.begin(writes ? Intent::kWrites : Intent::kReads);
    }
    return ResultBuilder::nothing(context());
  }

  Connection& connection_;
  Parameters parameters_;
};

/// While it lives, a call's own listener hears the warnings.
class Listening {
 public:
  Listening(Connection& connection, const Arguments& arguments) : connection_(connection) {
    if (arguments.on_warning) outer_ = connection.listen(arguments.on_warning, true);
  }
  Listening(const Listening&) = delete;
  Listening& operator=(const Listening&) = delete;
  ~Listening() {
    if (outer_) connection_.listen(std::move(*outer_), true);
  }

 private:
  Connection& connection_;
  std::optional<Connection::Listener> outer_;
};

std::shared_ptr<std::vector<sql::Statement>> statements_of(Connection& connection, const std::string& text) {
  constexpr std::size_t kMostScripts = 256;
  constexpr std::size_t kLongestScript = 16384;
  Connection::Scripts& scripts = connection.scripts();
  if (const auto known = scripts.find(text); known != scripts.end()) return known->second;
  const bool is_confined = connection.session().confinement != nullptr;
  if (is_confined) refuse_outside_text(connection.session(), text);
  auto statements =
      std::make_shared<std::vector<sql::Statement>>(sql::parse_script(connection.session().user(), text));
  if (is_confined) std::ranges::for_each(*statements, refuse_outside_statement);
  const auto can_be_kept = [](const sql::Statement& statement) {
    const auto* theirs = std::get_if<sql::ForDuckDb>(&statement);
    return theirs != nullptr ? can_run_again(*theirs) : std::holds_alternative<sql::Refresh>(statement);
  };
  if (text.size() > kLongestScript || !std::ranges::all_of(*statements, can_be_kept)) return statements;
  // Any one goes, so that texts which never come again seldom push out one that does.
  if (scripts.size() == kMostScripts)
    scripts.erase(std::next(scripts.begin(),
                            static_cast<std::ptrdiff_t>(std::hash<std::string>()(text) % kMostScripts)));
  return scripts[text] = std::move(statements);
}

}  // namespace

Result run_script(Connection& connection, const std::string& text, Arguments arguments) {
  duckdb::Connection& user = connection.session().user();
  const auto script = statements_of(connection, text);
  std::vector<sql::Statement>& statements = *script;
  Parameters parameters = parameters_of(connection.context(), arguments);
  if (!parameters.empty() &&
      (statements.empty() || !std::holds_alternative<sql::ForDuckDb>(statements.back()))) {
    throw QueryError("this statement takes no parameters");
  }
  std::list<sql::NamedRows> tables;
  for (auto& [name, rows] : arguments.tables) {
    connection.read([&, &table = name](const store::Transaction& transaction) {
      if (transaction.find({.name = table}))
        throw QueryError("the store has its own " + table + "; give the rows another name");
    });
    tables.emplace_back(user, name, std::move(rows));
  }

  const Listening listening(connection, arguments);
  std::optional<Result> result;
  for (sql::Statement& statement : statements) {
    connection.check_interrupt();
    connection.work_on("");
    refuse_another_search_path(connection.context(), statement);
    const bool is_last = &statement == &statements.back();
    result = std::visit(Dispatcher(connection, is_last ? parameters : Parameters()), statement);
    if (arguments.on_result) arguments.on_result(*result);
  }
  return result ? *result : ResultBuilder::nothing(connection.context());
}

Answer run_or_stream(Connection& connection, const std::string& text, Parameters parameters) {
  const auto script = statements_of(connection, text);
  Dispatcher dispatcher(connection, std::move(parameters));
  dispatcher.may_stream = connection.in_transaction() && script->size() == 1;
  std::optional<Result> result;
  for (sql::Statement& statement : *script) {
    refuse_another_search_path(connection.context(), statement);
    result = std::visit(dispatcher, statement);
  }
  if (dispatcher.stream) return std::move(dispatcher.stream);
  return result ? *result : ResultBuilder::nothing(connection.context());
}

sql::Signature signature_of(Connection& connection, const std::string& text, Types parameters) {
  const auto script = statements_of(connection, text);
  sql::Statement& statement = script->back();
  sql::Signature signature{parameters};
  const auto like = [&](const Result& result) {
    signature.names = result.columns();
    signature.types = ResultBuilder::data_of(result).rows->Types();
  };
  if (const auto* theirs = std::get_if<sql::ForDuckDb>(&statement);
      theirs != nullptr && can_be_described(*theirs)) {
    std::exception_ptr mistake;
    connection.read([&](const store::Transaction& /*transaction*/) {
      try {
        signature = sql::signature_of(connection.context(), *theirs, std::move(parameters));
      } catch (const QueryError&) {
        mistake = std::current_exception();
      }
    });
    if (mistake) std::rethrow_exception(mistake);
  } else if (std::holds_alternative<sql::Refresh>(statement)) {
    like(ResultBuilder::of(connection.context(), std::span<const RefreshReport* const>()));
  } else if (std::holds_alternative<sql::ExplainIncremental>(statement)) {
    like(std::visit(Dispatcher(connection, {}), statement));
  } else if (const auto* called = std::get_if<sql::Procedure>(&statement);
             called && *called == sql::Procedure::kVerify) {
    like(verification_report(connection).finish());
  }
  return signature;
}

}  // namespace deltaic::database
