#include "views/view_program.hpp"

#include "operators/state_conversion.hpp"
#include "plan/continuity.hpp"
#include "plan/describe.hpp"
#include "plan/fingerprint.hpp"
#include "plan/join_chains.hpp"
#include "plan/planner.hpp"
#include "plan/properties.hpp"
#include "sql/binding.hpp"
#include "sql/errors.hpp"
#include "sql/folds.hpp"

namespace deltaic::views {
namespace {

std::map<store::ObjectId, std::size_t> column_limits(const ViewNotes& notes) {
  std::map<store::ObjectId, std::size_t> limits;
  for (const auto& [id, input] : notes.inputs) limits[id] = input.columns;
  return limits;
}

/// DuckDB would run a fold again from the start for each row.
bool has_fold(const plan::Plan& plan) {
  bool found = false;
  plan.for_each_node([&](const plan::Node& node) {
    const auto* window = node.as<plan::RunningWindow>();
    found |=
        window != nullptr && std::ranges::count(window->calls, plan::Method::kFold, &plan::Call::method) > 0;
  });
  return found;
}

void note_properties(const plan::Plan& plan, ViewProgram& program) {
  program.inputs = plan::inputs_of(plan);
  program.key = plan::implied_key(plan);
  program.probed = plan::indexes_probed(plan);
  program.watermarked = plan::watermarks_followed(plan);
  program.continuity = plan.continuity;
  program.fingerprint = plan::fingerprint(plan);
  program.is_append_only = plan::is_append_only(*plan.root);
  program.explanation.plan = plan::describe(plan);
  for (const plan::Recompute* part : plan::recomputed_parts(plan)) {
    program.is_volatile |= part->is_volatile;
    program.explanation.incremental = false;
    program.explanation.reasons += (program.explanation.reasons.empty() ? "" : "; ") + part->reason;
  }
  plan.for_each_node([&](const plan::Node& node) {
    if (const auto* window = node.as<plan::RunningWindow>()) {
      for (const plan::Call& call : window->calls) {
        if (call.callback) program.callbacks.push_back(*call.callback);
      }
    }
    program.uses_duckdb |= node.as<plan::Recompute>() != nullptr || node.as<plan::FrameWindow>() != nullptr;
  });
}

}  // namespace

ReadingScope::ReadingScope(duckdb::Connection& connection)
    : transaction_(connection.context->transaction), is_outermost_(transaction_.IsAutoCommit()) {
  if (!is_outermost_) return;
  connection.context->ClearInterrupt();
  transaction_.SetAutoCommit(false);
}

ReadingScope::~ReadingScope() {
  if (!is_outermost_) return;
  if (transaction_.HasActiveTransaction()) transaction_.Rollback(nullptr);
  transaction_.SetAutoCommit(true);
}

bool ViewProgram::can_run_here() const { return std::ranges::all_of(callbacks, sql::has_callback); }

void ViewRunner::serve(sql::Session* session) {
  if (session == session_) return;
  if (session_ != nullptr) session_->detach(connection_);
  if (session != nullptr) session->attach(connection_);
  session_ = session;
}

ViewProgram ViewRunner::compile(const store::Transaction& transaction, const std::string& query,
                                ViewNotes notes, const store::Kind& kind,
                                const store::Snapshot* before_widening) try {
  duckdb::ClientContext& context = *connection().context;
  const SettingsScope settings(connection(), notes.settings);
  const ReadingScope reading(connection());
  const sql::BindingScope binding(context, column_limits(notes));
  plan::BoundQuery bound = plan::bind_query(context, query, notes.ordered_stream);

  ViewProgram program{.query = query, .notes = std::move(notes)};
  for (std::size_t i = 0; i < bound.names.size(); ++i)
    program.columns.push_back({bound.names[i], bound.types[i]});
  for (const store::ObjectId id : binding.objects()) {
    const store::ObjectPtr object = transaction.get(id);
    program.dependencies[id] = object->definition;
    if (store::has_rows(object->category())) {
      program.notes.inputs.try_emplace(
          id, ViewNotes::Input{object->contents.layout().ids.back() + 1, object->contents.rows});
    }
  }
  plan::Plan plan = plan::make_plan(context, bound, transaction, kind, program.notes.choices, statistics_);
  program.format_1_fingerprint = plan::format_1_fingerprint(plan);
  if (kind.enriched_input() != 0 && plan::make_look_ups(plan, kind.enriched_input()))
    program.enriched_input = kind.enriched_input();
  note_properties(plan, program);
  program.columns_read = plan::columns_read(plan, transaction);
  if (before_widening != nullptr) {
    program.state_format =
        std::make_shared<operators::StateFormat>(std::move(plan), context, *before_widening);
  } else if (kind.refreshing().ivm || kind.refreshing().range > 0 || has_fold(plan)) {
    program.circuit.emplace(std::move(plan), context);
  }
  if (!kind.refreshing().ivm) {
    program.keeps_state = false;
    program.explanation = {false, "it has ivm = false", "the whole query  [recomputed; no state]\n"};
    program.fingerprint += 4;
    program.format_1_fingerprint += 2;
    program.is_append_only = false;
    program.uses_duckdb = true;
  }
  return program;
} catch (const plan::NotContinuous&) {
  throw;
} catch (const std::exception&) {
  sql::rethrow_pointing_into(query);
}

store::Progress ViewRunner::run(const store::Transaction& transaction, const ViewProgram& program,
                                const store::Progress* progress, const Consumer& out,
                                std::vector<std::string>& recomputed, const operators::Streams* streams,
                                operators::SharedReads* reads) try {
  // Expressions took their settings when they were bound, but what DuckDB runs is bound again.
  std::optional<SettingsScope> settings;
  if (program.uses_duckdb) settings.emplace(connection(), program.notes.settings);
  const ReadingScope reading(connection());

  operators::Step step{.transaction = transaction,
                       .connection = connection(),
                       .streams = streams,
                       .reads = reads,
                       .cached_bytes = progress != nullptr ? &cached_bytes_ : nullptr};
  if (progress != nullptr) {
    step.indexes = progress->indexes;
    auto& cursors = step.cursors.emplace();
    for (const auto& [input, position, watermark, awaited] : progress->cursors) {
      cursors[input] = position;
      if (watermark) step.cursor_watermarks[input] = *watermark;
    }
  }
  if (program.circuit) {
    program.circuit->run(step, out);
  } else {
    const sql::BindingScope binding(*connection().context, column_limits(program.notes));
    const auto result = sql::run_within_limit(connection(), program.query);
    for (duckdb::DataChunk& rows : result->Collection().Chunks()) out(0, {rows, insert_weights()});
  }

  if (!program.keeps_state) step.indexes.clear();
  store::Progress next{.indexes = std::move(step.indexes),
                       .fingerprint = program.fingerprint,
                       .always_stale = program.is_volatile};
  for (const store::ObjectId input : program.inputs) {
    const store::ObjectPtr read = transaction.get(input);
    next.cursors.push_back({input, read->contents.position});
    if (program.watermarked.contains(input))
      next.cursors.back().watermark = read->contents.timeline.watermark;
  }
  recomputed = std::move(step.recomputed);
  return next;
} catch (const std::exception&) {
  sql::rethrow_current();
}

}  // namespace deltaic::views
