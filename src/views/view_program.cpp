#include "views/view_program.hpp"

#include "base/hash.hpp"
#include "operators/state_conversion.hpp"
#include "plan/continuity.hpp"
#include "plan/describe.hpp"
#include "plan/fingerprint.hpp"
#include "plan/join_chains.hpp"
#include "plan/planner.hpp"
#include "plan/properties.hpp"
#include "sql/binding.hpp"
#include "sql/clock_setting.hpp"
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
  program.cut = plan.cut;
  program.fingerprint = plan::fingerprint(plan);
  program.is_append_only = plan::is_append_only(*plan.root);
  program.grows_with_its_views = plan::grows_with_its_views(*plan.root);
  program.explanation.plan = plan::describe(plan);
  const auto note_recomputed = [&](const std::string& reason) {
    program.explanation.incremental = false;
    add_reason(program.explanation.reasons, reason);
  };
  for (const plan::Recompute* part : plan::recomputed_parts(plan)) {
    program.is_volatile |= part->is_volatile;
    note_recomputed(part->reason);
  }
  plan.for_each_node([&](const plan::Node& node) {
    if (const auto* clock = node.as<plan::Clock>(); clock != nullptr && !clock->reason.empty())
      note_recomputed(clock->reason);
    program.may_fail_in_passing |=
        node.as<plan::DeltaJoin>() != nullptr || node.as<plan::Recursion>() != nullptr;
    if (const auto* window = node.as<plan::RunningWindow>()) {
      for (const plan::Call& call : window->calls) {
        if (call.callback) program.callbacks.push_back(*call.callback);
      }
    }
    program.uses_duckdb |= node.as<plan::Recompute>() != nullptr || node.as<plan::FrameWindow>() != nullptr;
  });
}

/// A state holds only for the code that it was made with.
void note_functions(const sql::BindingScope& binding, ViewProgram& program) {
  for (const auto& [name, function] : binding.functions()) {
    program.functions.push_back(function);
    program.fingerprint ^= hash64(name + function->signature()) << 2;
  }
}

void go_on_from(const store::Progress& progress, operators::Step& step) {
  step.indexes = progress.indexes;
  auto& cursors = step.cursors.emplace();
  for (const store::InputCursor& cursor : progress.cursors) {
    cursors[cursor.input] = cursor.position;
    if (cursor.watermark) step.cursor_watermarks[cursor.input] = *cursor.watermark;
  }
}

store::Progress progress_after(operators::Step& step, const ViewProgram& program) {
  store::Progress next{.indexes = program.keeps_state ? std::move(step.indexes) : std::vector<Index>(),
                       .fingerprint = program.fingerprint,
                       .always_stale = program.is_volatile && !program.reads_clock};
  // Of what DuckDB runs, nothing tells when the clock will matter.
  if (program.is_volatile || !program.circuit)
    step.clock.wake_at(step.clock.now + duckdb::Interval::MICROS_PER_SEC);
  if (program.reads_clock) next.due = step.clock.due;
  for (const store::ObjectId input : program.inputs) {
    const store::ObjectPtr read = step.transaction.get(input);
    store::InputCursor& cursor =
        next.cursors.emplace_back(store::InputCursor{input, read->contents.position});
    if (!program.watermarked.contains(input)) continue;
    cursor.watermark = read->contents.timeline.watermark;
    if (step.clock.awaited)
      cursor.awaited = step.clock.awaited->try_emplace(input, store::kEndOfTime).first->second;
  }
  return next;
}

}  // namespace

void add_reason(std::string& reasons, const std::string& reason) {
  if (reasons.find(reason) == std::string::npos) reasons += (reasons.empty() ? "" : "; ") + reason;
}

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

bool ViewProgram::can_run_here() const {
  return std::ranges::all_of(callbacks, sql::has_callback) &&
         std::ranges::all_of(functions, [](const auto& function) { return bool{function->run}; });
}

void ViewRunner::serve(sql::Session* session) {
  if (session == session_) return;
  if (session_ != nullptr) session_->detach(connection_);
  if (session != nullptr) session->attach(connection_);
  session_ = session;
}

ViewProgram ViewRunner::compile(const store::Transaction& transaction, const std::string& query,
                                ViewNotes notes, const store::Kind& kind,
                                const store::Snapshot* before_widening) try {
  ViewProgram program{.query = query, .notes = std::move(notes)};
  compile(program, transaction, kind, before_widening);
  return program;
} catch (const plan::NotContinuous&) {
  throw;
} catch (const std::exception&) {
  sql::rethrow_pointing_into(query);
}

ViewProgram ViewRunner::load(const store::Transaction& transaction, const std::string& plan,
                             ViewNotes notes) try {
  ViewProgram program{.query = plan, .is_saved_plan = true, .notes = std::move(notes)};
  compile(program, transaction, store::View{}, nullptr);
  return program;
} catch (const std::exception&) {
  sql::rethrow_current();
}

void ViewRunner::compile(ViewProgram& program, const store::Transaction& transaction, const store::Kind& kind,
                         const store::Snapshot* before_widening) {
  duckdb::ClientContext& context = *connection().context;
  const ViewNotes& notes = program.notes;
  const SettingsScope settings(connection(), notes.settings);
  const ReadingScope reading(connection());
  sql::set_transaction_time(context, transaction.now());
  const sql::BindingScope binding(context, column_limits(notes));
  plan::BoundQuery bound =
      program.is_saved_plan
          ? plan::load_plan(context, program.query)
          : plan::bind_query(context, program.query, notes.ordered_stream, notes.is_of_format_1);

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
  note_functions(binding, program);
  program.reads_clock = bound.reads_clock;
  program.columns_read = plan::columns_read(plan, transaction);
  if (before_widening != nullptr) {
    program.state_format =
        std::make_shared<operators::StateFormat>(std::move(plan), context, *before_widening);
  } else if (kind.refreshing().ivm || kind.refreshing().range > 0 || has_fold(plan)) {
    program.circuit.emplace(std::move(plan), context, transaction.member());
  }
  if (!kind.refreshing().ivm) {
    program.keeps_state = false;
    program.explanation = {false, "it has ivm = false", "the whole query  [recomputed; no state]\n"};
    program.fingerprint += 4;
    program.format_1_fingerprint += 2;
    program.is_append_only = program.grows_with_its_views = false;
    program.uses_duckdb = true;
  }
}

store::Progress ViewRunner::run(const store::Transaction& transaction, const ViewProgram& program,
                                const Occasion& occasion, const Consumer& out,
                                std::vector<std::string>& recomputed, const operators::Streams* streams) {
  ProgramRun run(*this, transaction, program, occasion, streams);
  store::Progress next = run.finish(out);
  recomputed = std::move(run.step().recomputed);
  return next;
}

Index& ViewRunner::spare_results(const ViewProgram& program, const store::Progress& start) {
  std::vector<store::Position> positions;
  for (const store::InputCursor& cursor : start.cursors) positions.push_back(cursor.position);
  Attempt& last = attempts_[program.query];
  if (last.start != positions) last = {positions};
  return last.results;
}

ProgramRun::ProgramRun(ViewRunner& runner, const store::Transaction& transaction, const ViewProgram& program,
                       const Occasion& occasion, const operators::Streams* streams,
                       operators::SharedReads* reads)
    : runner_(runner),
      program_(program),
      is_timed_(occasion.is_timed),
      step_{.transaction = transaction,
            .connection = runner.connection(),
            .streams = streams,
            .reads = reads,
            .cached_bytes = occasion.goes_on ? &runner.cached_bytes_ : nullptr,
            .clock = {occasion.progress.refreshed_at, occasion.now}} {
  if (!program.watermarked.empty() &&
      !transaction.savepoint()->objects.members(store::Objects::Group::kClocked).empty())
    step_.clock.awaited.emplace();
  if (occasion.goes_on) go_on_from(occasion.progress, step_);
  if (!program.functions.empty() && !transaction.member().shard) {
    step_.results = &results_.emplace(transaction, occasion.progress.results, occasion.goes_on,
                                      runner.spare_results(program, occasion.progress));
  }
}

void ProgramRun::in_scope(const std::function<void()>& work) try {
  // Expressions took their settings when they were bound, but what DuckDB runs is bound again.
  std::optional<SettingsScope> settings;
  if (program_.uses_duckdb) settings.emplace(step_.connection, program_.notes.settings);
  const ReadingScope reading(step_.connection);
  if (program_.uses_duckdb) sql::set_transaction_time(*step_.connection.context, step_.clock.now);
  work();
} catch (const std::exception&) {
  sql::rethrow_current();
}

void ProgramRun::send(std::size_t round) {
  if (round < program_.cut.value().rounds) in_scope([&] { program_.circuit.value().send(step_, round); });
}

store::Progress ProgramRun::finish(const Consumer& out) {
  in_scope([&] {
    if (program_.circuit) return program_.circuit->run(step_, out);
    const sql::BindingScope binding(*step_.connection.context, column_limits(program_.notes));
    const auto answering = results_ ? results_->answer_duckdb(step_, 0) : nullptr;
    const auto result = sql::run_within_limit(step_.connection, program_.query);
    for (duckdb::DataChunk& rows : result->Collection().Chunks()) out(0, {rows, insert_weights()});
  });
  store::Progress next = progress_after(step_, program_);
  if (program_.reads_clock || is_timed_) next.refreshed_at = step_.clock.now;
  if (results_) next.results = results_->finish();
  return next;
}

}  // namespace deltaic::views
