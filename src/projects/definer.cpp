#include "projects/definer.hpp"

#include <duckdb/parser/statement/create_statement.hpp>
#include "database/script.hpp"
#include "projects/change_kind.hpp"
#include "projects/redefine_table.hpp"
#include "projects/stand_ins.hpp"
#include "projects/step_clock.hpp"
#include "sql/definitions.hpp"
#include "sql/indexes.hpp"
#include "streams/sinks/sinks.hpp"
#include "streams/sources/sources.hpp"
#include "views/irreplaceable.hpp"
#include "views/readers.hpp"

namespace deltaic::projects {
namespace {

using store::Category;

template <class Statement>
Statement parsed_as(const RunState& run, const std::string& text) {
  return std::get<Statement>(sql::parse_script(run.connection.session().user(), text).front());
}

/// Whether one can become the other. Sources and continuous tables have a past that no query gives.
bool are_other_models(const Creation& creation, const store::Kind& kind) {
  return creation.kind != kind.name() && store::share_names(creation.category, Category::kTable) &&
         creation.kind != "source" && creation.kind != "continuous table" &&
         (kind.is<store::Table>() || kind.is<store::View>() || kind.is<store::SqlView>());
}

void explain_change(const Creation& creation, const store::Object* old, const store::Object& now,
                    StepReport& report) {
  if (old == nullptr) {
    report.outcome = "created";
    return;
  }
  if (report.outcome == "unchanged") return;
  const store::Definition& before = *old->definition;
  const store::Definition& after = *now.definition;
  const bool is_view = now.category() == Category::kMaterializedView;
  const bool is_altered = old->id != now.id || before.columns != after.columns || before.kind != after.kind;
  if (creation.is_synced && !is_altered) return;
  report.outcome = "replaced";
  if (creation.kind != before.kind.name()) {
    report.reason = std::string("it was a ") + before.kind.name();
  } else if (now.kind().is<store::Table>()) {
    report.reason = creation.or_replace ? "it says OR REPLACE" : "its definition has changed";
  } else if (now.kind().is<store::Source>() && old->id != now.id) {
    report.reason = "its definition has changed, and it starts anew";
  } else if (canonical_text(before.sql) != canonical_text(after.sql)) {
    report.reason =
        is_view || now.kind().is<store::SqlView>() ? "its query has changed" : "its definition has changed";
  } else if (is_view && before.kind == after.kind) {
    report.outcome = "rebuilt";
    report.reason = "the columns that it reads have changed";
  } else {
    report.reason = "its options have changed";
  }
}

}  // namespace

StepReport Definer::define(const Task& task) {
  store::Transaction& transaction = run_.transaction();
  if (!task.creation) {
    const StepClock clock(run_.connection);
    define_index(task);
    return clock.report(task.name(), "index");
  }
  const Creation& creation = *task.creation;
  store::ObjectPtr old = transaction.find(creation.name, creation.category);
  prepare_inputs(task, old.get());
  // The run may have made it a table for a while.
  if (const auto first = old ? run_.start->objects.find(old->id) : nullptr) old = first;
  const StepClock clock(run_.connection);
  creation.kind == "source" || creation.kind == "sink" ? define_connector(task) : define_object(creation);
  if (task.verb == "sync" && stand_in_for(run_.options, creation.name) == nullptr) execute(task.text);
  StepReport report = clock.report(task.name(), creation.kind);
  // One in an attached database is not ours to find.
  const store::ObjectPtr object = transaction.find(creation.name, creation.category);
  if (!object) return report;
  explain_change(creation, old.get(), *object, report);
  // A plain view that it reads may have other inputs now, which a refresh must know of.
  if (object->category() == Category::kMaterializedView && object->progress.fingerprint == 0)
    views::bind_again(run_.connection.session(), transaction, *object);
  return report;
}

void Definer::prepare_inputs(const Task& task, const store::Object* existing) {
  const Creation& creation = task.creation.value();
  if (existing != nullptr && creation.if_not_exists) return;
  const bool is_new = existing == nullptr || task.differs_from(run_.transaction(), *existing);
  const bool takes_rows = creation.has_query || creation.category == Category::kType;
  if (takes_rows && (is_new || creation.or_replace || task.verb == "sync")) {
    refresher_.before_reading(run_.inputs.of(task));
  } else if (creation.category != Category::kTable) {
    refresher_.before_binding(task, is_new && creation.category != Category::kSink);
  }
}

void Definer::define_connector(const Task& task) {
  auto statement = parsed_as<sql::CreateConnector>(run_, task.text);
  statement.or_replace = !statement.if_not_exists;
  store::Transaction& transaction = run_.transaction();
  streams::Host& host = run_.connection.host();
  if (statement.input) {
    if (!run_.options.stand_ins.empty()) return;
    if (!transaction.find(statement.name, Category::kSink)) orphans_.rename_sink(statement);
    return streams::create_sink(host, transaction, statement);
  }
  if (const std::string* file = stand_in_for(run_.options, statement.name))
    stand_in_for_source(statement, *file);
  const store::Transaction::Savepoint before = transaction.savepoint();
  try {
    streams::create_source(host, transaction, statement);
  } catch (const ConflictError&) {
    transaction.roll_back_to(before);
    const store::ObjectPtr source = transaction.find(statement.name);
    if (!source || !orphans_.clear_readers_of(source->id)) throw;
    streams::create_source(host, transaction, statement);
  }
}

/// One of that name stays if it is the same, and is otherwise replaced.
void Definer::define_index(const Task& task) {
  duckdb::ClientContext& context = run_.connection.context();
  const auto parsed = run_.connection.session().user().ExtractStatements(task.text);
  const auto& info = parsed.front()->Cast<duckdb::CreateStatement>().info->Cast<duckdb::CreateIndexInfo>();
  bool is_there = false;
  context.RunFunctionInTransaction([&] { is_there = sql::keep_if_same(context, info); });
  if (!is_there) execute(task.text);
}

void Definer::define_object(const Creation& creation) {
  store::Transaction& transaction = run_.transaction();
  const store::ObjectPtr existing = transaction.find(creation.name, creation.category);
  const std::string* stand_in =
      store::has_rows(creation.category) ? stand_in_for(run_.options, creation.name) : nullptr;
  if (existing && (creation.if_not_exists || stand_in != nullptr || creation.category == Category::kSchema))
    return;

  const std::string key = sql::script_note(creation.category, creation.name);
  const bool is_view = creation.category == Category::kMaterializedView;
  if (!existing) {
    execute("CREATE " + creation.body);
  } else if (are_other_models(creation, existing->kind())) {
    change_kind(creation, *existing);
  } else if (is_view || (creation.kind == "table" && creation.or_replace)) {
    execute("CREATE OR REPLACE " + creation.body);
  } else if (const std::string note = transaction.note(key);
             note != creation.note_for(*existing) || creation.follows_query) {
    change(creation, *existing, !note.empty());
  } else if (creation.category == Category::kSqlView &&
             (run_.options.is_one_model || transaction.objects().stamp() != run_.start->objects.stamp())) {
    // What it reads may no longer fit it.
    execute("DESCRIBE " + sql::qualified(creation.name));
  }
  if (const auto created = transaction.find(creation.name, creation.category); created && !is_view)
    transaction.set_note(key, creation.note_for(*created));
  if (stand_in != nullptr) load_stand_in(run_.store, creation.name.to_sql(), *stand_in);
}

/// Between kinds that have rows it stays the same object, so its readers and sinks get only the difference.
void Definer::change_kind(const Creation& creation, const store::Object& existing) {
  store::Transaction& transaction = run_.transaction();
  const bool may_lose_rows = run_.options.is_one_model && existing.kind().is<store::Table>();
  if (const auto why = may_lose_rows ? std::nullopt : run_.ledger.why_irreplaceable(transaction, existing)) {
    throw ConflictError(existing.name() + " cannot become a " + creation.kind + " and lose its rows, as " +
                        *why + "; " + views::how_to_drop(existing));
  }
  const bool has_rows = store::has_rows(existing.category());
  if (has_rows && creation.category == Category::kMaterializedView) {
    const std::string statement = "CREATE OR REPLACE " + creation.body;
    turn_into_view(transaction, existing, parsed_as<sql::CreateMaterializedView>(run_, statement).kind);
    execute(statement);
  } else if (has_rows && creation.is_synced && creation.kind == "table") {
    turn_into_table(transaction, run_.ledger, existing);
    redefine_table(run_.connection, *transaction.get(existing.id), creation.body, true);
  } else {
    for (const store::ObjectPtr& reader : transaction.readers_of(existing.id)) {
      if (!reader->kind().is<store::Sink>() || orphans_.clear(*reader)) continue;
      throw ConflictError(existing.name() + " cannot become a " + creation.kind + ", as the sink " +
                          reader->name() + " follows its rows; drop that first");
    }
    replace_object(transaction, existing, [&] { execute("CREATE " + creation.body); });
  }
}

void Definer::change(const Creation& creation, const store::Object& existing, bool made_by_script) {
  const bool may_replace =
      creation.is_synced && (run_.options.is_one_model || run_.ledger.was_derived(existing));
  if (creation.category == Category::kSequence) {
    if (made_by_script)
      throw ConflictError("the sequence " + existing.name() +
                          " would start again, and give values twice; drop it first");
  } else if (creation.category != Category::kTable) {
    execute("CREATE OR REPLACE " + creation.body);
  } else if (!existing.kind().is<store::Table>()) {
    throw QueryError(existing.name() + " already exists as a " + existing.kind().name() + "; drop it first");
  } else if (!creation.has_query || may_replace) {
    redefine_table(run_.connection, existing, creation.body, may_replace);
  } else if (made_by_script) {
    throw ConflictError("running the new query would drop the rows of the table " + existing.name() +
                        "; use SYNC or a materialized view, or drop it first");
  }
}

void Definer::execute(const std::string& statement) { database::run_script(run_.connection, statement, {}); }

}  // namespace deltaic::projects
