#include "frames/chains/dataset.hpp"

#include "database/script.hpp"
#include "deltaic/text.hpp"
#include "frames/chains/dataset_versions.hpp"
#include "frames/chains/function_step.hpp"
#include "frames/chains/stored_results.hpp"
#include "frames/compiler/output.hpp"
#include "sql/definitions.hpp"
#include "sql/rejects.hpp"
#include "store/rows/table_writer.hpp"

namespace deltaic::frames::chains {
namespace {

std::string rows_query(const Relation& rows) { return "SELECT " + joined(rows.all_columns()) + rows.from(); }

/// A query for all failures, or nothing if there are none.
std::optional<std::string> all_failures(const store::Transaction& transaction, const ChainRun& run) {
  Texts queries;
  for (const Stage& stage : run.stages) {
    if (count_failures(transaction, stage.results) > 0) queries.push_back(stage.failures);
  }
  return queries.empty() ? std::nullopt : std::optional(joined(queries, " UNION ALL "));
}

std::string failed_records(std::uint64_t count) {
  return count == 1 ? "1 record is missing because its function failed"
                    : std::to_string(count) + " records are missing because their function failed";
}

/// How many records failed, and why one of them did. Empty if none did.
std::string describe_failures(const ChainRun& run) {
  std::optional<std::string> failures;
  run.connection().read(
      [&](const store::Transaction& transaction) { failures = all_failures(transaction, run); });
  if (!failures) return "";
  const std::string query = "SELECT count(*), min(concat(position || ': ', reason)) FROM (" + *failures + ")";
  const auto row = database::run_script(run.connection(), query, {}).fetchall()[0];
  return failed_records(std::get<std::int64_t>(row[0])) + ". " + std::get<std::string>(row[1]);
}

/// A step that does not bind may only be the sign of a function that has failed on every record.
Relation run_steps(const Recipe& recipe, ChainRun& run) {
  try {
    return recipe.run(run);
  } catch (const QueryError& error) {
    const auto is_untyped = [](const Stage& stage) { return !stage.untyped_column.empty(); };
    const auto stage = std::ranges::find_if(run.stages, is_untyped);
    if (stage == run.stages.end()) throw;
    throw QueryError(error.what() + ('\n' + stage->untyped_column) +
                     " has no result yet to take its type from; a return annotation gives it one. " +
                     describe_failures(run));
  }
}

/// Makes the dataset's rejects list just the records that are failing now.
void mirror_failures(store::Transaction& transaction, const ChainRun& run, const store::Object& view) {
  const auto failures = all_failures(transaction, run);
  if (!failures && !sql::find_rejects_table(transaction, view.id)) return;
  const store::ObjectId rejects = sql::make_rejects_table(transaction, view.id);
  duckdb::unique_ptr<duckdb::QueryResult> rows;
  if (failures) {
    rows =
        sql::run(run.connection().session().user(),
                 "SELECT reason, position, record, coalesce(since, " +
                     std::to_string(transaction.base().version + 1) + ")::BIGINT FROM (" + *failures +
                     ") LEFT JOIN (SELECT reason, record, min(_version) AS since FROM rejects(" +
                     sql_literal(view.definition->name.to_sql()) + ") GROUP BY ALL) USING (reason, record)");
  }
  store::TableWriter writer(transaction, rejects, store::TableWriter::Mode::kReplace, false);
  if (rows) {
    for (duckdb::DataChunk& chunk : rows->Collection().Chunks()) writer.apply(0, {chunk, insert_weights()});
  }
  writer.finish();
}

/// A field that the dataset lacks would silently retry nothing.
void check_result_fields(const ChainRun& run, const Relation& rows) {
  for (const ReadOptions& source : run.sources) {
    rows.require_fields(source.delta_result_on, "delta_result_on");
    if (source.retry_field.empty() || retries_by_result(run, source)) continue;
    rows.require_fields({source.retry_field}, "delta_retry");
    if (source.delta_on.empty())
      throw QueryError("delta_retry needs delta_on to find the records of " + source.retry_field);
    if (source.delta_result_on.empty())
      rows.require_fields(source.delta_on, "delta_retry needs delta_result_on to find the records");
  }
}

/// Defines and refreshes the view. One with other columns is retired, and its readers get the new one.
void write_view(store::Transaction& transaction, const Workspace& workspace, const Relation& rows) {
  const store::ObjectPtr old = transaction.find(workspace.dataset());
  const auto same_column = [](const store::Column& stored, const store::Column& wanted) {
    return stored.name == wanted.name && (stored.type == wanted.type || stored.type == storable(wanted.type));
  };
  const bool retires = old && !std::ranges::equal(old->definition->columns, rows.columns, same_column);
  if (retires) {
    drop_due_views(transaction, old->id);
    retire_view(transaction, workspace, old->id);
  }
  Output output{.name = workspace.dataset(), .query = rows_query(rows)};
  if (old) {
    store::View& view = *output.kind.as<store::View>();
    view.refreshing.p = old->kind().refreshing().p;
    view.history = old->kind().history();
  }
  write_output(workspace.connection(), output);
  if (!retires) return;
  const store::ObjectId view = transaction.find(workspace.dataset())->id;
  for (const store::ObjectPtr& reader : transaction.readers_of(old->id)) {
    transaction.edit_definition(reader->id, [&](store::Definition& definition) {
      std::ranges::replace(definition.dependencies, old->id, view);
    });
  }
  transaction.invalidate_readers(view);
}

/// Undoes all that was written meanwhile, when it ends.
class Scratch {
 public:
  explicit Scratch(database::Connection& connection) : connection_(connection) {
    if (connection.in_transaction()) {
      connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& open) {
        transaction_ = &open;
        before_ = open.savepoint();
      });
    } else {
      connection.begin(database::Connection::Intent::kWrites);
    }
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    if (!connection_.in_transaction()) return;
    if (transaction_ == &connection_.session().transaction()) {
      transaction_->roll_back_to(before_);
    } else {
      connection_.roll_back();
    }
  }

 private:
  database::Connection& connection_;
  store::Transaction* transaction_ = nullptr;
  store::Transaction::Savepoint before_;
};

}  // namespace

std::uint64_t save_dataset(database::Connection& connection, const Recipe& recipe, const store::Name& name,
                           const RunOptions& options) {
  // Its functions and its view must meet the same records.
  const database::Connection::KeptTurn turn(connection, database::Connection::Intent::kWrites);
  Workspace workspace(connection, name);
  ChainRun run{.workspace = workspace,
               .options = options,
               .function_columns = recipe.function_columns,
               .is_saved = true};
  connection.run(database::Connection::Intent::kWrites, [&](const store::Transaction& transaction) {
    run.last_saved = DatasetVersions(transaction, name).last_saved();
  });
  if (const store::ObjectPtr taken = find_object(connection, name); taken && !run.last_saved) {
    throw QueryError(taken->name() + " already exists as a " + taken->kind().name() +
                     " that no chain saved; drop it first, or choose another name");
  }
  const Relation rows = run_steps(recipe, run);
  check_result_fields(run, rows);

  std::uint64_t version = 0;
  std::uint64_t failed = 0;
  connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const auto before = transaction.savepoint();
    DatasetVersions versions(transaction, name);
    for (const Stage& stage : run.stages) {
      refresh_due(connection, stage);
      workspace.use(stage.results);
      workspace.use(transaction.find(stage.due_view)->id);
    }
    write_view(transaction, workspace, rows);
    const store::ObjectPtr view = transaction.find(name);
    if (transaction.savepoint() != before) mirror_failures(transaction, run, *view);
    versions.note_save(transaction, workspace);
    workspace.drop_unused(transaction);
    version = versions.count();
    if (const auto rejects = sql::find_rejects_table(transaction, view->id)) failed = rejects->contents.rows;
  });
  if (failed > 0 && options.on_warning)
    options.on_warning(name.to_string() + ": " + failed_records(failed) + "; see rejects(" +
                       sql_literal(name.to_string()) + ")");
  return version;
}

Result read_once(database::Connection& connection, const Recipe& recipe, bool only_count,
                 const RunOptions& options) {
  // No dataset can have this name, and a function that itself reads a chain gets another.
  static std::atomic<std::uint64_t> reads;
  Workspace workspace(connection, {"", "unsaved " + std::to_string(++reads)});
  std::optional<Scratch> scratch;
  if (recipe.writes) scratch.emplace(connection);
  ChainRun run{workspace, options, recipe.writes, recipe.function_columns};
  const Relation rows = run_steps(recipe, run);
  if (const std::string failures = describe_failures(run); !failures.empty() && options.on_warning)
    options.on_warning(failures);
  return database::run_script(connection, only_count ? "SELECT count(*)" + rows.from() : rows_query(rows),
                              {});
}

void delete_dataset(database::Connection& connection, const store::Name& name) {
  const Workspace workspace(connection, name);
  connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const DatasetVersions versions(transaction, name);
    if (versions.count() == 0 && workspace.find_all(transaction, "").empty())
      throw QueryError("no chain has saved a dataset named " + name.to_string());
    if (versions.count() > 0) {
      const store::ObjectPtr view = transaction.find(name);
      drop_due_views(transaction, view->id);
      sql::drop_object(transaction, *view, false);
    }
    versions.forget(transaction);
    workspace.drop_unused(transaction);
  });
}

}  // namespace deltaic::frames::chains
