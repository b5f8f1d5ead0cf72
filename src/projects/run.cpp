// `Store::run` and `Store::run_project`: files as the description of a store.
#include "database/script.hpp"
#include "database/store_impl.hpp"
#include "database/trial.hpp"
#include "database/violations.hpp"
#include "projects/definer.hpp"
#include "projects/detached_readers.hpp"
#include "projects/failed_run.hpp"
#include "projects/order.hpp"
#include "projects/relations.hpp"
#include "projects/staged_files.hpp"
#include "projects/stand_ins.hpp"
#include "projects/step_clock.hpp"

namespace deltaic::projects {
namespace {

using database::Connection;

class Run {
 public:
  /// Gives the tasks as they are written.
  using Reader = std::function<std::vector<Task>(duckdb::Connection& parser)>;

  Run(Store& store, Connection& connection, const ScriptOptions& options,
      const std::vector<std::filesystem::path>& paths)
      : run_{store, connection, options, RunPaths(connection.storage().project(), paths)} {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    run_.connection.job = {};
    if (run_.options.dry_run && run_.options.stand_ins.empty()) run_.connection.trial.reset();
  }

  void run(const Reader& read) {
    Connection& connection = run_.connection;
    const ScriptOptions& options = run_.options;
    if (options.dry_run && !options.stand_ins.empty()) throw QueryError("a dry run takes no stand-in");
    if (options.dry_run) refuse_upgrade();
    if (options.dry_run || !options.stand_ins.empty()) database::begin_trial(connection);
    connection.job.is_following = options.follow.has_value();
    const bool is_own_transaction = !connection.in_transaction();
    // A store that cannot be written is no failure of the project's.
    {
      const Connection::KeptTurn turn(connection, Connection::Intent::kWrites);
    }
    try {
      tasks_ = read(connection.session().user());
      const bool has_only_steps = !tasks_.empty() && std::ranges::all_of(tasks_, [](const Task& task) {
        return task.step.has_value();
      });
      if (has_only_steps && !options.dry_run) return work();
      work_as_one();
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      if (is_own_transaction && !options.dry_run && !options.is_one_model) record_failure(run_, error.what());
      tell_of_failure(error);
      throw;
    }
    if (!options.dry_run && !options.follow && !options.is_one_model) feed_sinks();
  }

 private:
  void tell_of_failure(const Error& error) const {
    run_.tell({.name = run_.paths.name(), .outcome = "failed", .kind = "run", .reason = error.what()});
  }

  /// A sink stores its own failure.
  void feed_sinks() try { refresher_.feed_sinks(); } catch (const Error& error) {
    tell_of_failure(error);
    throw;
  }

  void refuse_upgrade() {
    if (!run_.connection.storage().lease(run_.connection.client()).snapshot->needs_upgrade) return;
    throw StoreError("a dry run would have to upgrade this store; do that first, with CALL compact()");
  }

  void work_as_one() {
    Connection& connection = run_.connection;
    if (run_.options.dry_run) {
      connection.begin(Connection::Intent::kWrites);
      const std::shared_ptr<void> rehearsing(nullptr, [&](void*) { connection.roll_back(); });
      return connection.run_as_one([&] { work(); });
    }
    StagedFiles files(connection.session());
    connection.run_as_one([&] { work(); });
    files.publish();
  }

  /// Inside one transaction, or else with one for each step.
  void work() {
    in_statement([&] { begin(); });
    for (const Task& task : tasks_) {
      task.step ? run_step(task) : run_statement(task);
      refresher_.mark_done(task);
    }
    in_statement([&] {
      if (run_.options.prune) orphans_.prune();
      if (run_.connection.is_running_as_one()) orphans_.check_change();
    });
    run_.options.is_one_model ? refresher_.before_reading(defined_) : refresher_.finish();
    in_statement([&] {
      // The sources that were read last may have changed their columns.
      if (run_.connection.is_running_as_one()) orphans_.check_change();
      enter_in_ledger();
      if (run_.options.is_one_model) return;
      orphans_.report();
      check_tests();
      forget_failures(run_);
    });
  }

  void in_statement(const std::function<void()>& body) {
    run_.connection.run(Connection::Intent::kWrites, [&](store::Transaction& /*transaction*/) { body(); });
  }

  void begin() {
    const store::Transaction& transaction = run_.transaction();
    run_.connection.views().notice_functions(run_.transaction(), true);
    run_.start = transaction.savepoint();
    run_.ledger = Ledger(transaction);
    tasks_ = put_in_order(std::move(tasks_), [&](const store::Name& name) {
      const store::ObjectPtr object = transaction.find(name);
      return !object || run_.options.is_one_model || run_.ledger.was_derived(*object) ||
             (run_.ledger.find(*object) != nullptr && object->category() != store::Category::kTable);
    });
    load_undeclared_stand_ins(run_.store, run_.options, tasks_);
    run_.options.is_one_model ? orphans_.find_other_models(tasks_) : orphans_.find(tasks_);
    refresher_.expect(tasks_);
  }

  void run_step(const Task& task) {
    if (run_.options.dry_run) {
      has_left_out_work_ = true;
      return run_.tell(
          {.name = task.name(), .outcome = "unknown", .kind = "step", .reason = "a dry run runs no step"});
    }
    if (!defined_.empty()) refresher_.before_reading(defined_);
    const StepReport report = task.step.value().run();
    if (report.outcome != "skipped") refresher_.look_again();
    run_.tell(report);
  }

  void run_statement(const Task& task) try {
    if (const std::string reason = why_not_rehearsed(task); !reason.empty()) {
      has_left_out_work_ = true;
      return run_.tell({.name = task.name(),
                        .outcome = "unknown",
                        .kind = task.creation ? task.creation->kind : "statement",
                        .reason = reason});
    }
    if (run_.options.follow && task.verb == "sync")
      run_.connection.warn(
          task.target.value().to_string() +
          " is filled once, as a follower runs no SYNC; make it a materialized view to keep it current");
    if (!task.creation && !task.creates_index) return act(task);
    const StepReport report = definer_.define(task);
    if (report.kind != "test" || report.outcome != "unchanged") run_.tell(report);
    if (const auto object = task.creation ? run_.transaction().find(task.creation->name) : nullptr)
      defined_.push_back(object->id);
  } catch (...) {
    sql::rethrow_current("the statement on " + task.place() + " failed: ");
  }

  /// Empty unless this is a dry run that must leave the task out.
  std::string why_not_rehearsed(const Task& task) {
    if (!run_.options.dry_run) return {};
    const store::Transaction& transaction = run_.transaction();
    duckdb::ClientContext& context = run_.connection.context();
    if (const auto target = task.creation ? task.creation->name : task.target) {
      bool is_attached = false;
      context.RunFunctionInTransaction([&] {
        is_attached =
            duckdb::Catalog::GetCatalogEntry(context, duckdb::Identifier(target->schema)) != nullptr;
      });
      if (is_attached) return "a dry run writes to no attached database";
    }
    std::vector<store::Name> used = task.mentions.relations;
    if (task.target && !task.creation) used.push_back(*task.target);
    for (store::Name name : used) {
      if (name.schema.empty()) name.schema = store::kDefaultSchema;
      if (has_left_out_work_ && !transaction.find(name)) return name.to_string() + " is not there yet";
    }
    return {};
  }

  void act(const Task& task) {
    Connection& connection = run_.connection;
    if (task.verb == "refresh") {
      return refresher_.refresh_as_told(
          std::get<sql::Refresh>(sql::parse_script(connection.session().user(), task.text).front()));
    }
    if (task.writes_rows() && stand_in_for(run_.options, task.target.value()) != nullptr) return;
    if (const auto target = task.verb == "drop" || task.new_name ? target_of(task) : nullptr)
      refresher_.release(target->id);
    refresher_.before_reading(task.verb == "export" ? defined_ : run_.inputs.of(task));
    const StepClock clock(connection);
    const Result result = task.new_name ? rename(task) : database::run_script(connection, task.text, {});
    if (task.verb == "alter") refresher_.look_again();
    if (!result.is_query()) {
      StepReport report = clock.report(task.name(), "statement");
      if (task.verb == "copy" && !task.target && !run_.options.dry_run && run_.options.stand_ins.empty())
        report.outcome = "written";
      return run_.tell(report);
    }
    if (run_.options.dry_run) return;
    if (run_.options.on_rows) return run_.options.on_rows(result);
    run_.tell({task.place(), "read", result.row_count(), clock.seconds(), "query", "", result});
  }

  /// Sinks go on under the new name. The run defines them again, and so finds any that still has the old one.
  Result rename(const Task& task) {
    store::Transaction& transaction = run_.transaction();
    const store::ObjectPtr target = target_of(task);
    std::vector<store::ObjectPtr> sinks =
        target ? transaction.readers_of(target->id) : std::vector<store::ObjectPtr>();
    std::erase_if(sinks, [](const store::ObjectPtr& reader) { return !reader->kind().is<store::Sink>(); });
    std::optional<Result> result;
    without_readers(transaction, sinks,
                    [&] { result = database::run_script(run_.connection, task.text, {}); });
    return *result;
  }

  store::ObjectPtr target_of(const Task& task) const {
    return task.target ? run_.transaction().find(*task.target) : nullptr;
  }

  void check_tests() {
    std::string violations;
    for (const auto& [id, test] : run_.transaction().objects()) {
      if (!test->kind().is_test() || run_.connection.left_out().contains(id)) continue;
      const bool is_broken = database::has_violations(*test);
      const bool is_strict = database::is_strict_test(*test);
      run_.tell({test->name(),
                 !is_broken  ? "passed"
                 : is_strict ? "failed"
                             : "warned",
                 test->contents.rows, 0, "test"});
      if (!is_broken) continue;
      const std::string found = database::describe_violations(run_.connection, *test);
      if (is_strict) violations += (violations.empty() ? "" : "\n") + found;
      if (!is_strict) run_.connection.warn(found);
    }
    if (!violations.empty()) throw ConflictError(violations);
  }

  void enter_in_ledger() {
    store::Transaction& transaction = run_.transaction();
    for (const Task& task : tasks_) {
      if (!task.creation || task.creation->category == store::Category::kSchema) continue;
      const store::ObjectPtr object = transaction.find(task.creation->name, task.creation->category);
      if (!object) continue;
      run_.ledger.enter(*object, run_.paths.stored(task.file),
                        run_.options.is_one_model ? Ledger::kOneModel : run_.paths.identity());
      run_.ledger.set_derived(*object, task.creation->is_synced);
    }
    // The order of the tasks knows nothing of views that were made by hand.
    for (const Task& task : tasks_) {
      const store::ObjectPtr table = task.verb == "sync" ? target_of(task) : nullptr;
      if (table && run_.ledger.was_derived(*table) &&
          run_.inputs.upstream_of(run_.inputs.of(task)).contains(table->id))
        run_.ledger.set_derived(*table, false);
    }
    run_.ledger.save(transaction);
  }

  RunState run_;
  Orphans orphans_{run_};
  Refresher refresher_{run_, orphans_};
  Definer definer_{run_, orphans_, refresher_};
  std::vector<Task> tasks_;
  /// The tables and views that it has defined so far.
  std::vector<store::ObjectId> defined_;
  bool has_left_out_work_ = false;
};

std::vector<Task> tasks_of_files(duckdb::Connection& parser, const std::vector<std::filesystem::path>& files,
                                 const ScriptOptions& options) {
  std::vector<Task> tasks;
  for (const std::filesystem::path& file : files) {
    if (file.extension() != ".py") {
      std::ranges::move(tasks_of_script(parser, read_script(file), file), std::back_inserter(tasks));
      continue;
    }
    if (!options.load_steps) throw InputError("cannot run " + file.string() + ", as load_steps is not set");
    for (ProgramStep& step : options.load_steps(file))
      tasks.push_back({.sort = Task::Sort::kStep, .file = file, .step = std::move(step)});
  }
  return tasks;
}

/// `impl` is that of the store.
void run_and_follow(Store& store, auto& impl, const ScriptOptions& options,
                    const std::vector<std::filesystem::path>& paths, const Run::Reader& read) {
  // The follower takes over from this connection which objects to leave out.
  const std::shared_ptr<void> running(nullptr, [&](void*) {
    const std::scoped_lock turn(impl.turns);
    if (impl.connection) impl.connection->leave_out({});
  });
  impl.call([&](Connection& connection) {
    if (!options.dry_run || connection.storage().catalog() != nullptr)
      return Run(store, connection, options, paths).run(read);
    // Even a transaction that rolls back would create the store.
    Connection scratch(database::Database::temporary(), {});
    scratch.listen([&](const std::string& message) { connection.warn(message); });
    Run(store, scratch, options, paths).run([&](duckdb::Connection& parser) {
      std::vector<Task> tasks = read(parser);
      for (const auto& function : sql::all_functions(connection.context()))
        sql::add_function(scratch.session(), function);
      return tasks;
    });
  });
  if (options.dry_run) return;
  if (options.after_commit) options.after_commit();
  if (options.follow) store.follow(*options.follow);
}

}  // namespace
}  // namespace deltaic::projects

namespace deltaic {

void Store::run(const std::string& script, const ScriptOptions& options) {
  projects::run_and_follow(*this, *impl_, options, {}, [&](duckdb::Connection& parser) {
    return projects::tasks_of_script(parser, script, {});
  });
}

void Store::run_project(const std::vector<std::filesystem::path>& paths, const ScriptOptions& options) {
  const std::vector<std::filesystem::path> files = project_files(paths);
  projects::run_and_follow(*this, *impl_, options, paths, [&](duckdb::Connection& parser) {
    return projects::tasks_of_files(parser, files, options);
  });
}

}  // namespace deltaic
