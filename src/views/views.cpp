#include "views/views.hpp"

#include <duckdb/parser/parser.hpp>

#include "views/continuous.hpp"
#include "frames/chains/workspace.hpp"
#include "views/irreplaceable.hpp"
#include "views/view_check.hpp"
#include "views/view_conflicts.hpp"
#include "views/view_program.hpp"
#include "views/view_widening.hpp"
#include "plan/continuity.hpp"
#include "sql/folds.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/exact_cast.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic::views {
namespace {

using store::ObjectId;
using store::Transaction;
using Mode = store::TableWriter::Mode;

/// Joins are ordered again when an input has this many rows, and this many times what it had.
constexpr std::uint64_t kLargeInputRows = 100'000;
constexpr std::uint64_t kGrowthToReplan = 10;

/// Whether two queries differ only in spacing, comments and the case of keywords.
bool same_query(duckdb::ClientContext& context, const std::string& first, const std::string& second) {
  const auto normal = [&](const std::string& query) {
    duckdb::Parser parser(context);
    parser.ParseQuery(query);
    return parser.statements.size() == 1 ? parser.statements[0]->ToString() : query;
  };
  return first == second || normal(first) == normal(second);
}

std::vector<store::Column> renamed(std::vector<store::Column> columns,
                                   const std::vector<std::string>& aliases) {
  if (aliases.size() > columns.size()) {
    throw QueryError("the view names " + std::to_string(aliases.size()) + " columns, but its query gives " +
                     std::to_string(columns.size()));
  }
  for (std::size_t i = 0; i < aliases.size(); ++i) columns[i].name = aliases[i];
  duckdb::identifier_set_t names;
  for (const store::Column& column : columns) {
    if (!names.emplace(column.name).second) throw QueryError("the view has two columns named " + column.name);
  }
  return columns;
}

/// The program's columns, under the names that the view's statement gave.
std::vector<store::Column> columns_of(const ViewProgram& program, const store::Object& view) {
  std::vector<std::string> aliases;
  for (std::size_t i = 0; i < program.notes.named_columns; ++i)
    aliases.push_back(view.definition->columns[i].name);
  return renamed(program.columns, aliases);
}

std::vector<std::size_t> key_columns(const std::vector<store::Column>& columns,
                                     const std::vector<std::string>& key) {
  std::vector<std::size_t> numbers;
  for (const std::string& name : key) {
    const std::size_t number = std::ranges::find(columns, name, &store::Column::name) - columns.begin();
    if (std::ranges::count(numbers, number) > 0) throw QueryError("the key names " + name + " twice");
    numbers.push_back(number);
  }
  return numbers;
}

/// A sink must take back the rows that it has written, which it can if the new types hold them.
bool can_keep_rows_for_sinks(const Transaction& transaction, const store::Object& view,
                             const std::vector<store::Column>& columns) {
  const auto is_sink = [](const store::ObjectPtr& reader) {
    return reader->category() == store::Category::kSink;
  };
  const auto& old = view.definition->columns;
  if (columns.size() < old.size() || std::ranges::none_of(transaction.readers_of(view.id), is_sink))
    return false;
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (columns[i].name != old[i].name || !store::values_fit(transaction, view, i, columns[i].type))
      return false;
  }
  return true;
}

/// An insert-only view must keep its rows, so its columns can only be added to and widened. One that
/// `follows_input` to other types needs only the values that it has to fit them.
void change_columns(Transaction& transaction, const store::Object& view, std::vector<store::Column> columns,
                    bool follows_input) {
  const auto& old = view.definition->columns;
  for (std::size_t i = 0; view.kind().is_append_only() && i < old.size(); ++i) {
    const auto holds = [&](const duckdb::LogicalType& type) {
      if (store::widens(old[i].type, type)) return true;
      return follows_input &&
             (store::are_alike(old[i].type, type) ? store::values_fit : store::has_no_values_yet)(
                 transaction, view, i, type);
    };
    if (i < columns.size() && columns[i].name == old[i].name &&
        (columns[i].type == old[i].type || holds(columns[i].type)))
      continue;
    throw ConflictError(view.name() + " is insert-only, so it must keep its column " + old[i].name + " " +
                        old[i].type.ToString() + "; drop it first, or choose another name");
  }
  if (columns == old) return;
  const bool keeps_rows =
      view.kind().is_append_only() || can_keep_rows_for_sinks(transaction, view, columns);
  transaction.set_columns(view.id, std::move(columns), keeps_rows);
}

/// What a continuous table has written is told by its watermark, which is a value of its time column.
void check_time_column(const store::Object& table, const std::string& time, const plan::Continuity& next) {
  const std::string& old = table.kind().timing().event_time;
  if (old == time || (old.empty() && !next.holds_rows)) return;
  throw ConflictError(table.name() +
                      (old.empty()
                           ? " has no time column at which a query that holds rows back could take over"
                           : " must keep " + old + " as its first column that follows event time") +
                      "; drop it first, or choose another name");
}

/// Only a new query may change which inputs are streams, since rows would be lost between the two.
void check_streams(const store::Object& table, const plan::Continuity& continuity) {
  std::set<ObjectId> followed;
  for (const store::InputCursor& cursor : table.progress.cursors) {
    if (cursor.watermark) followed.insert(cursor.input);
  }
  if (followed != continuity.streams) throw ConflictError("it would no longer follow the same streams");
}

/// An insert-only view keeps its rows through a rebuild, and a continuous table finds out for itself whether
/// it needs old ones.
void refuse_rebuild_without_rows(const Transaction& transaction, const store::Object& view,
                                 const ViewProgram& program, const std::string& why) {
  if (program.continuity) return;
  std::optional<std::string> obstacle;
  if (!view.kind().is_append_only()) obstacle = why_irreplaceable(transaction, view);
  if (const store::ObjectPtr input = passing_input(transaction, program.inputs);
      input && input->contents.timeline.has_dropped_rows)
    obstacle = input->name() + " did not keep its rows";
  if (obstacle)
    throw ConflictError(view.name() + " would have to be rebuilt, as " + why + ", but " + *obstacle + "; " +
                        how_to_drop(view));
}

bool has_outgrown_plan(const Transaction& transaction, const ViewNotes& notes) {
  return notes.join_order.size() > 2 && std::ranges::any_of(notes.inputs, [&](const auto& input) {
           const store::ObjectPtr object = transaction.find(input.first);
           return object &&
                  object->contents.rows >= std::max(kLargeInputRows, kGrowthToReplan * input.second.rows);
         });
}

/// Why the pending changes cannot or should not be applied one by one; nothing if they can.
std::optional<std::string> why_rebuild(const Transaction& transaction, const store::Object& view,
                                       const ViewProgram& program) {
  if (!program.keeps_state) return program.explanation.reasons;
  if (view.progress.fingerprint != program.fingerprint) return "its plan has changed";
  const store::Kind& kind = view.definition->kind;
  for (const auto& [id, since, watermark] : view.progress.cursors) {
    const double p = kind.refreshing().input_p.contains(id) ? kind.refreshing().input_p.at(id) : kind.refreshing().p;
    const store::ObjectPtr input = transaction.get(id);
    if (program.continuity && program.continuity->streams.contains(id)) continue;
    if (!input->has_history_since(since)) return "the changes of " + input->name() + " are no longer kept";
    if (input->kind().is_append_only() && !input->has_only_grown_since(since))
      return "rows left " + input->name() + " before it became append-only";
    // An update is a delete and an insert, and counts once.
    const store::Position& now = input->contents.position;
    const auto inserted = static_cast<double>(now.next_row_id - since.next_row_id);
    const double deleted = static_cast<double>(now.changed_rows - since.changed_rows) - inserted;
    const double rows = static_cast<double>(input->contents.rows) + std::max(0.0, deleted - inserted);
    if (p < 1 && std::max(inserted, deleted) > p * rows && !passing_input(transaction, program.inputs)) {
      return "more than " + std::to_string(std::lround(100 * p)) + "% of " + input->name() + " changed";
    }
  }
  return std::nullopt;
}

bool can_run_here(const ViewProgram& program) {
  return std::ranges::all_of(program.callbacks, sql::has_callback);
}

std::uint64_t pending_rows(const Transaction& transaction, const store::Object& view) {
  std::uint64_t rows = 0;
  for (const auto& [input, since, watermark] : view.progress.cursors) {
    rows += transaction.get(input)->contents.position.changed_rows - since.changed_rows;
  }
  return rows;
}

}  // namespace

struct Views::Impl {
  using ProgramPtr = std::shared_ptr<const ViewProgram>;

  explicit Impl(sql::Session& owner) : session(owner), runner(owner) {}

  ProgramPtr compile(const Transaction& transaction, const std::string& query, ViewNotes notes,
                     const store::Kind& kind) {
    return std::make_shared<ViewProgram>(runner.compile(transaction, query, std::move(notes), kind));
  }

  /// The program for the view as it is stored.
  ProgramPtr program_of(const Transaction& transaction, const store::Object& view) {
    const store::Definition& definition = *view.definition;
    Cached& cached = programs[view.id];
    const auto is_current = [&](const auto& dependency) {
      const store::ObjectPtr object = transaction.find(dependency.first);
      return object && object->definition == dependency.second;
    };
    if (cached.definition != view.definition ||
        !std::ranges::all_of(cached.program->dependencies, is_current)) {
      cached = {
          compile(transaction, definition.sql, ViewNotes::decode(definition.plan_notes), definition.kind),
          view.definition};
    }
    return cached.program;
  }

  /// The program for one refresh. What it reads outside the store, such as a file, is bound again.
  ProgramPtr program_to_run(const Transaction& transaction, const store::Object& view) {
    const auto cached = programs.find(view.id);
    if (cached != programs.end() && cached->second.program && cached->second.program->is_volatile)
      programs.erase(cached);
    ProgramPtr program = program_of(transaction, view);
    if (program->is_volatile && columns_of(*program, view) != view.definition->columns)
      throw QueryError("the columns of its query have changed; use CREATE OR REPLACE MATERIALIZED VIEW");
    return program;
  }

  /// Stores what the program was made from.
  void adopt(Transaction& transaction, ObjectId view, const ProgramPtr& program) {
    transaction.edit_definition(view, [&](store::Definition& definition) {
      std::string text = definition.sql;
      definition.dependencies.clear();
      for (const auto& [id, dependency] : program->dependencies) {
        definition.dependencies.push_back(id);
        if (!store::has_rows(dependency->kind)) text += "\n" + dependency->sql;
      }
      ViewNotes notes = program->notes;
      keep_variables_used(notes.settings, text);
      definition.plan_notes = notes.encode();
    });
    programs[view] = {program, transaction.get(view)->definition};
    std::erase_if(programs, [&](const auto& cached) { return !transaction.find(cached.first); });
  }

  /// Plans the view again from the inputs as they are now.
  void replan(Transaction& transaction, const store::Object& view, bool keep_columns) {
    ViewNotes notes = ViewNotes::decode(view.definition->plan_notes);
    notes.join_order.clear();
    // A new macro may read a variable that the view had no use for.
    notes.settings.merge(settings_of(*session.user().context));
    std::erase_if(notes.inputs, [&](const auto& input) { return !transaction.find(input.first); });
    for (auto& [id, input] : notes.inputs) input.rows = transaction.get(id)->contents.rows;
    const ProgramPtr program =
        compile(transaction, view.definition->sql, std::move(notes), view.definition->kind);
    if (!keep_columns) change_columns(transaction, view, columns_of(*program, view), true);
    adopt(transaction, view.id, program);
  }

  /// Runs one step, from `progress` or else from nothing, and stores its rows and state.
  RefreshReport advance(Transaction& transaction, ObjectId view, const ViewProgram& program,
                        const store::Progress* progress) {
    if (program.continuity)
      return advance_continuous(runner, transaction, view, program, progress == nullptr);
    Mode mode = program.is_append_only ? Mode::kInsert : Mode::kChange;
    if (progress == nullptr)
      mode = transaction.get(view)->contents.rows == 0 ? Mode::kInsert : Mode::kReplace;
    const store::Kind kind = transaction.get(view)->definition->kind;
    if (kind.is_append_only() && mode == Mode::kInsert && transaction.get(view)->definition->has_reliable_key())
      mode = Mode::kChange;
    store::TableWriter writer(transaction, view, mode, !program.is_append_only && !kind.is_append_only());
    ViewConflicts conflicts(*session.user().context, transaction, view);
    if (kind.is_append_only())
      writer.divert_conflicts([&](Worker, const Batch& batch) { conflicts.add(batch); });
    std::vector<std::string> recomputed;
    const Consumer write = [&](Worker worker, const Batch& batch) { writer.apply(worker, batch); };
    const bool enriches = std::ranges::count(program.inputs, kind.enriched_input()) > 0;
    store::Progress next =
        enriches ? runner.enrich(transaction, program, progress, kind.enriched_input(), write, recomputed)
                 : runner.run(transaction, program, progress, write, recomputed);
    const store::WriteCounts counts = writer.finish();
    conflicts.finish();
    transaction.edit_progress(view, [&](store::Progress& stored) { stored = std::move(next); });

    RefreshReport report{.strategy = recomputed.empty() ? Strategy::kIncremental : Strategy::kPartial,
                         .rows_out = counts.inserted + counts.deleted};
    for (const std::string& reason : recomputed)
      report.reason += (report.reason.empty() ? "" : "; ") + reason;
    return report;
  }

  /// Adds what the analysis of time says.
  Explanation explain(const Transaction& transaction, const ViewProgram& program) {
    Explanation explanation = program.explanation;
    try {
      const auto continuity =
          program.continuity
              ? program.continuity
              : compile(transaction, program.query, program.notes, store::ContinuousTable{})->continuity;
      explanation.continuous = true;
      if (const auto time = continuity.value().time_output)
        explanation.time_column = program.columns[*time].name;
      explanation.lookback = std::max<store::Time>(0, continuity.value().lookback);
      explanation.lookahead = std::max<store::Time>(0, continuity.value().lookahead);
    } catch (const plan::NotContinuous& obstacle) {
      explanation.reasons +=
          (explanation.reasons.empty() ? "" : "; ") + std::string("not continuous: ") + obstacle.what();
    }
    return explanation;
  }

  struct Cached {
    ProgramPtr program;
    std::shared_ptr<const store::Definition> definition;
  };

  sql::Session& session;
  ViewRunner runner;
  std::map<ObjectId, Cached> programs;
};

Views::Views(sql::Session& session) : impl_(std::make_unique<Impl>(session)) {}

Views::~Views() = default;

std::optional<std::string> Views::create(Transaction& transaction,
                                         const sql::CreateMaterializedView& statement,
                                         const std::string& ordered_stream) try {
  const store::ObjectPtr existing = transaction.find(statement.name);
  if (existing && statement.if_not_exists) return std::nullopt;
  if (existing && existing->category() != store::Category::kMaterializedView) {
    throw QueryError(existing->name() + " already exists as a " + existing->kind().name() +
                     "; drop it first, or choose another name");
  }
  store::Kind kind = statement.kind;
  duckdb::ClientContext& user = *impl_->session.user().context;
  const ViewNotes notes{.settings = settings_of(user),
                        .named_columns = statement.column_aliases.size(),
                        .ordered_stream = ordered_stream};
  const auto program = impl_->compile(transaction, statement.query, notes, kind);
  std::vector<store::Column> columns = renamed(program->columns, statement.column_aliases);

  if (program->continuity && program->continuity->time_output)
    kind.own_timing()->event_time = columns[*program->continuity->time_output].name;
  const std::vector<std::size_t> key = key_columns(columns, statement.key);
  const store::ObjectPtr passing = passing_input(transaction, program->inputs);
  if (passing && !program->explanation.incremental) {
    throw QueryError(statement.name.to_string() + " needs all rows at each refresh, but " + passing->name() +
                     " does not keep them: " + program->explanation.reasons);
  }
  const bool lacks_rows = !existing && passing && passing->contents.timeline.has_dropped_rows;
  if (lacks_rows && !kind.is_append_only()) {
    throw QueryError(statement.name.to_string() + " would lack the rows that " + passing->name() +
                     " has dropped already; read its input again as another source");
  }

  ObjectId view = 0;
  if (existing) {
    view = existing->id;
    const store::Definition& old = *existing->definition;
    if (old.kind.is<store::ContinuousTable>() != kind.is<store::ContinuousTable>()) {
      throw QueryError(existing->name() + " already exists as a " + existing->kind().name() +
                       "; drop it first, or choose another name");
    }
    if (old.kind.is_append_only() != kind.is_append_only()) {
      throw QueryError(existing->name() + (old.kind.is_append_only() ? " is" : " is not") +
                       " insert-only; drop it first, or choose another name");
    }
    const bool same_rows = old.columns == columns && old.primary_key == key &&
                           old.kind.enriched_input() == kind.enriched_input() &&
                           old.kind.refreshing().range == kind.refreshing().range && old.kind.refreshing().ivm == kind.refreshing().ivm &&
                           same_query(user, old.sql, statement.query);
    if (same_rows && old.kind == kind) return std::nullopt;
    if (!statement.or_replace) {
      throw QueryError(existing->name() + " already exists with another definition; use CREATE OR REPLACE");
    }
    if (program->dependencies.contains(view)) throw QueryError(existing->name() + " cannot read itself");
    if (program->continuity) check_time_column(*existing, kind.timing().event_time, *program->continuity);
    transaction.edit_definition(view, [&](store::Definition& definition) {
      definition.kind = kind;
      definition.sql = statement.query;
    });
    if (same_rows) return std::nullopt;
    // The old rows need not fit a new key.
    if (old.primary_key != key) store::change_key(transaction, view, {});
    refuse_rebuild_without_rows(transaction, *existing, *program, "its query has changed");
    change_columns(transaction, *existing, std::move(columns), false);
  } else {
    view = transaction.create({.kind = kind,
                               .name = statement.name,
                               .columns = std::move(columns),
                               .primary_key = key,
                               .sql = statement.query});
  }
  impl_->adopt(transaction, view, program);
  impl_->advance(transaction, view, *program, nullptr);
  store::change_key(transaction, view, key);
  if (lacks_rows)
    return statement.name.to_string() + " starts after the rows that " + passing->name() + " has dropped";
  if (program->explanation.incremental || !kind.refreshing().ivm) return std::nullopt;
  return statement.name.to_string() +
         " recomputes a part from whole inputs at each refresh: " + program->explanation.reasons;
} catch (const plan::NotContinuous& obstacle) {
  throw QueryError(statement.name.to_string() + " cannot be a continuous table: " + obstacle.what());
}

RefreshReport Views::refresh(Transaction& transaction, ObjectId id, bool full) {
  store::ObjectPtr view = transaction.get(id);
  if (full && view->kind().is_append_only())
    throw QueryError("it is insert-only, so it is never rebuilt");
  if (chains::waits_for_save(*impl_->session.user().context, transaction, *view))
    return {.reason = "only saving its chain brings it up to date"};
  const bool invalidated = view->progress.fingerprint == 0;
  const std::uint64_t pending = invalidated ? 0 : pending_rows(transaction, *view);
  const auto has_moved = [&](const store::InputCursor& cursor) {
    return transaction.get(cursor.input)->has_moved_since(cursor);
  };
  if (!full && !invalidated && std::ranges::none_of(view->progress.cursors, has_moved) &&
      !view->progress.always_stale) {
    if (!view->progress.error.empty())
      transaction.edit_progress(id, [](store::Progress& progress) { progress.error.clear(); });
    return {};
  }
  const auto has_outgrown = [&](const ViewProgram& program) {
    return has_outgrown_plan(transaction, program.notes) && !passing_input(transaction, program.inputs);
  };
  if (invalidated ||
      (view->kind().refreshing().p < 1 && has_outgrown(*impl_->program_of(transaction, *view)))) {
    impl_->replan(transaction, *view, !invalidated);
    view = transaction.get(id);
  }

  const auto program = impl_->program_to_run(transaction, *view);
  if (!can_run_here(*program))
    return {.reason = "it calls a function that only the program which defined it has"};
  if (program->continuity) check_streams(*view, *program->continuity);
  const auto rebuild = full ? "FULL was asked for" : why_rebuild(transaction, *view, *program);
  if (rebuild) refuse_rebuild_without_rows(transaction, *view, *program, *rebuild);
  RefreshReport report = impl_->advance(transaction, id, *program, rebuild ? nullptr : &view->progress);
  report.rows_in = pending;
  if (rebuild) {
    report.strategy = Strategy::kFull;
    report.reason = *rebuild;
    report.rows_in = 0;
    for (const ObjectId input : program->inputs) report.rows_in += transaction.get(input)->contents.rows;
  }
  return report;
}

void Views::replan(Transaction& transaction, ObjectId id) {
  const store::ObjectPtr view = transaction.get(id);
  if (view->progress.fingerprint == 0) impl_->replan(transaction, *view, false);
}

void Views::keep_state(Transaction& transaction, ObjectId id, std::uint64_t fingerprint) {
  const store::ObjectPtr view = transaction.get(id);
  const auto program = impl_->program_of(transaction, *view);
  const auto has_input = [&](const store::InputCursor& cursor) {
    return std::ranges::count(program->inputs, cursor.input) > 0;
  };
  if (program->fingerprint != fingerprint || columns_of(*program, *view) != view->definition->columns ||
      !std::ranges::all_of(view->progress.cursors, has_input))
    return refuse_rebuild_without_rows(transaction, *view, *program, "something that it reads has changed");
  transaction.edit_progress(id, [&](store::Progress& progress) { progress.fingerprint = fingerprint; });
  if (const auto why = why_rebuild(transaction, *transaction.get(id), *program))
    refuse_rebuild_without_rows(transaction, *view, *program, *why);
}

void Views::widen_state(Transaction& transaction, ObjectId id, const store::Snapshot& before) {
  const store::ObjectPtr view = transaction.get(id);
  if (view->progress.fingerprint == 0 && before.objects.contains(id) && has_outlived_rows(transaction, *view))
    widen_view(impl_->runner, transaction, id, before);
}

bool Views::only_grows(Transaction& transaction, ObjectId view) {
  return impl_->program_of(transaction, *transaction.get(view))->is_append_only;
}

Explanation Views::explain(Transaction& transaction, const std::string& query,
                           const std::string& ordered_stream) {
  const ViewNotes notes{.settings = settings_of(*impl_->session.user().context),
                        .ordered_stream = ordered_stream};
  return impl_->explain(transaction, *impl_->compile(transaction, query, notes, store::View{}));
}

Explanation Views::explain(Transaction& transaction, ObjectId view) {
  return impl_->explain(transaction, *impl_->program_of(transaction, *transaction.get(view)));
}

std::optional<std::string> Views::verify(Transaction& transaction, ObjectId id) {
  const store::ObjectPtr view = transaction.get(id);
  if (auto why = why_irreplaceable(transaction, *view)) return why;
  impl_->programs.erase(id);
  const auto program = impl_->program_of(transaction, *view);
  if (program->is_volatile) return "its query gives another answer each time";
  if (!can_run_here(*program)) return "it calls a function that only the program which defined it has";
  if (const std::uint64_t wrong = count_wrong_rows(impl_->runner, transaction, *view, *program); wrong > 0) {
    throw StoreError(view->name() + " differs from its query in " + std::to_string(wrong) +
                     " rows; mend it with REFRESH " + view->name() + " FULL");
  }
  return std::nullopt;
}

}  // namespace deltaic::views
