// The compiled programs of views, and what they tell.
#include "views/views.hpp"

#include "store/rows/row_index.hpp"
#include "views/cut_views.hpp"
#include "views/irreplaceable.hpp"
#include "views/view_check.hpp"
#include "views/view_columns.hpp"

namespace deltaic::views {

using store::ObjectId;
using store::Transaction;

namespace {

/// A line that says who shares it.
std::string describe(const Transaction& transaction, const store::SharedIndex& index) {
  const store::ObjectPtr table = transaction.get(index.object);
  duckdb::vector<std::string> columns;
  for (const std::size_t column : store::columns_of(*table, index.key))
    columns.push_back(table->definition->columns[column].name);
  duckdb::vector<std::string> users;
  for (const store::ObjectPtr& reader : transaction.readers_of(index.object)) {
    if (std::ranges::binary_search(reader->definition->probed, index)) users.push_back(reader->name());
  }
  return "shared index of " + table->name() + " by (" + duckdb::StringUtil::Join(columns, ", ") +
         "), used by " + (users.empty() ? "none yet" : duckdb::StringUtil::Join(users, ", ")) + "\n";
}

}  // namespace

Views::ProgramPtr Views::compile(const Transaction& transaction, const std::string& query, ViewNotes notes,
                                 const store::Kind& kind) {
  return std::make_shared<ViewProgram>(runner_.compile(transaction, query, std::move(notes), kind));
}

Views::ProgramPtr Views::program_of(const Transaction& transaction, const store::Object& view) {
  const store::Definition& definition = *view.definition;
  Cached& cached = programs_[view.id];
  const auto is_current = [&](const auto& dependency) {
    const store::ObjectPtr object = transaction.find(dependency.first);
    return object && object->definition == dependency.second;
  };
  const auto is_the_same = [&](const sql::UserFunctionPtr& function) {
    const sql::UserFunctionPtr present = sql::find_function(user_context(), transaction, function->name);
    return present == function || (present && !present->run && !function->run);
  };
  if (cached.definition != view.definition || !std::ranges::all_of(cached.program->functions, is_the_same) ||
      !std::ranges::all_of(cached.program->dependencies, is_current)) {
    cached = {compile(transaction, definition.sql, ViewNotes::decode(definition.plan_notes), definition.kind),
              view.definition};
  }
  return cached.program;
}

Views::ProgramPtr Views::program_to_run(const Transaction& transaction, const store::Object& view) {
  const auto cached = programs_.find(view.id);
  if (cached != programs_.end() && cached->second.program && cached->second.program->is_volatile)
    programs_.erase(cached);
  ProgramPtr program = program_of(transaction, view);
  if (program->is_volatile && columns_of(*program, view) != view.definition->columns)
    throw QueryError("the columns of its query have changed; use CREATE OR REPLACE MATERIALIZED VIEW");
  return program;
}

std::vector<std::size_t> Views::key_for(const store::Definition& view, const ViewProgram& program) {
  return view.kind.is<store::View>() && view.primary_key.empty() ? program.key : std::vector<std::size_t>();
}

void Views::adopt(Transaction& transaction, ObjectId view, const ProgramPtr& program) {
  transaction.edit_definition(view, [&](store::Definition& definition) {
    std::string text = definition.sql;
    definition.dependencies.clear();
    for (const auto& [id, dependency] : program->dependencies) {
      definition.dependencies.push_back(id);
      if (!store::has_rows(dependency->kind.category())) text += "\n" + dependency->sql;
    }
    definition.implied_key = key_for(definition, *program);
    definition.probed = program->probed;
    ViewNotes notes = program->notes;
    keep_variables_used(notes.settings, text);
    definition.plan_notes = notes.encode();
  });
  for (const sql::UserFunctionPtr& function : program->functions)
    transaction.set_note(sql::function_note(function->name), function->signature());
  programs_[view] = {program, transaction.get(view)->definition};
  if (programs_.size() < next_sweep_) return;
  std::erase_if(programs_, [&](const auto& cached) { return !transaction.find(cached.first); });
  next_sweep_ = 2 * programs_.size();
}

void Views::replan(Transaction& transaction, const store::Object& view, bool keep_columns) {
  ViewNotes notes = ViewNotes::decode(view.definition->plan_notes);
  notes.choices =
      notes.choices.ends_at_head ? plan::Choices{.ends_at_head = true} : choices_to_stay(transaction, view);
  // A new macro may read a variable that the view had no use for.
  notes.settings.merge(settings_of(user_context()));
  std::erase_if(notes.inputs, [&](const auto& input) { return !transaction.find(input.first); });
  for (auto& [id, input] : notes.inputs) input.rows = transaction.get(id)->contents.rows;
  ProgramPtr program;
  try {
    program = compile(transaction, view.definition->sql, notes, view.definition->kind);
  } catch (const QueryError&) {
    // A plain view or a macro that it uses may have been replaced by one that needs a later column of an
    // input.
    notes.inputs.clear();
    program = compile(transaction, view.definition->sql, notes, view.definition->kind);
  }
  if (const auto keyed = notes_with_its_key(view, *program, columns_of(*program, view)))
    program = compile(transaction, view.definition->sql, *keyed, view.definition->kind);
  if (!keep_columns) change_columns(transaction, view, columns_of(*program, view), true);
  adopt(transaction, view.id, program);
}

Explanation Views::explain(const Transaction& transaction, const ViewProgram& program) {
  Explanation explanation = program.explanation;
  for (const store::SharedIndex& index : program.probed) explanation.plan += describe(transaction, index);
  try {
    const auto continuity =
        program.continuity
            ? program.continuity
            : compile(transaction, program.query, program.notes, store::ContinuousTable{})->continuity;
    explanation.continuous = true;
    if (const auto time = continuity.value().time_output)
      explanation.time_column = program.columns[*time].name;
    if (!continuity.value().has_sessions)
      explanation.lookback = std::max<store::Time>(0, continuity.value().lookback);
    explanation.lookahead = std::max<store::Time>(0, continuity.value().lookahead);
  } catch (const plan::NotContinuous& obstacle) {
    add_reason(explanation.reasons, std::string("not continuous: ") + obstacle.what());
  }
  return explanation;
}

bool Views::only_grows(Transaction& transaction, ObjectId view, bool looks_upstream) {
  std::set<ObjectId> seen{view};
  for (std::vector<ObjectId> left{view}; !left.empty();) {
    const ProgramPtr program = program_of(transaction, *transaction.get(left.back()));
    left.pop_back();
    if (!program->grows_with_its_views) return false;
    for (const ObjectId input : program->inputs) {
      if (!transaction.get(input)->kind().is<store::View>()) continue;
      if (!looks_upstream) return false;
      if (seen.insert(input).second) left.push_back(input);
    }
  }
  return true;
}

Explanation Views::explain(Transaction& transaction, const std::string& query,
                           const std::string& ordered_stream) {
  const ViewNotes notes{.settings = settings_of(user_context()), .ordered_stream = ordered_stream};
  return explain(transaction, *compile(transaction, query, notes, store::View{}));
}

Explanation Views::explain(Transaction& transaction, ObjectId view) {
  return explain(transaction, *program_of(transaction, *transaction.get(view)));
}

std::optional<std::string> Views::verify(Transaction& transaction, ObjectId id) {
  const store::ObjectPtr view = transaction.get(id);
  if (auto why = why_irreplaceable(transaction, *view)) return why;
  programs_.erase(id);
  ViewNotes notes = ViewNotes::decode(view->definition->plan_notes);
  notes.choices.ends_at_head = true;
  const auto program = compile(transaction, view->definition->sql, notes, view->kind());
  if (program->is_volatile) return "its query gives another answer each time";
  if (!program->can_run_here()) return "it calls a function that only the program which defined it has";
  if (const std::uint64_t wrong = count_wrong_rows(runner_, transaction, *view, *program); wrong > 0) {
    throw StoreError(view->name() + " differs from its query in " + std::to_string(wrong) +
                     " rows; mend it with REFRESH " + view->name() + " FULL");
  }
  return std::nullopt;
}

}  // namespace deltaic::views
