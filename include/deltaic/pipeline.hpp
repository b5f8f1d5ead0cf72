/// What `deltaic run` does with SQL files, and with each step of a Python file.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "deltaic/store.hpp"

namespace deltaic {

struct StepReport {
  std::string name;
  /// What became of it, in one word, such as `created`, `unchanged` or `incremental`.
  std::string outcome;
  /// Rows inserted plus rows deleted. Of a test, a query or an orphan, the rows that it has.
  std::uint64_t rows = 0;
  double seconds = 0;
  /// An object's kind, or else `statement`, `query`, `step` or `run`.
  std::string kind;
  /// Why, if there is more to say.
  std::string reason;
  /// Of a query, unless `on_rows` takes it.
  std::optional<Result> result;
};

/// One aligned line, without its end.
DELTAIC_API std::string to_string(const StepReport& report);
/// Writes it as the command does. Beside CSV, its line goes to `log`, where no reader of the rows meets it.
DELTAIC_API void print(const StepReport& report, Format format, std::ostream& out, std::ostream& log);

/// One run of a named piece of work, as one transaction. It notes what the store's calls read meanwhile, so
/// that the next run knows whether it has anything to do, and where it left off. Destroying it rolls back.
/// In a project that has SQL files, it is a part of that run's transaction.
class DELTAIC_API Step {
 public:
  /// `code` identifies what the step does, such as by a hash. The store must not be moved meanwhile.
  Step(Store& store, const std::string& pipeline, const std::string& name, const std::string& code,
       bool always = false);
  ~Step();

  /// False if the last run had this code and read only tables, and no table that it used has changed since.
  bool is_needed() const;
  /// What changed since the step's last run read this table; on the first run, every row.
  Delta read_delta(const std::string& table);
  /// `read_files` says that the step read something outside the store by its own means.
  StepReport commit(bool read_files = false);
  void roll_back();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// A step of a project's `.py` file, which the store cannot run by itself.
struct ProgramStep {
  std::string name;
  /// Those in its text, any of which may name an object that it reads or writes.
  std::vector<std::string> words;
  /// Does its work inside a `Step`.
  std::function<StepReport()> run;
};

/// For `Store::run` and `Store::run_project`.
struct ScriptOptions {
  /// Tables, and the files that take their place. Statements that write those tables are left out.
  std::map<std::string, std::string> stand_ins;
  std::function<void(const StepReport&)> on_step;
  /// Receives the rows of each query.
  std::function<void(const Result&)> on_rows;
  /// If set, the store is then followed, in place of one refresh.
  std::optional<FollowOptions> follow;
  /// Called once the run has committed, and before any following. A server that it starts leaves the
  /// project's orphans alone, as a follower does.
  std::function<void()> after_commit;
  /// Reports a run and rolls it back. It runs no step, and writes nothing outside the store.
  bool dry_run = false;
  /// Drops the objects that the project made and no longer defines.
  bool prune = false;
  /// Lets `prune` drop rows that cannot be had again.
  bool force = false;
  /// The script is one model of a tool that orders its models itself. Only what it defines is refreshed, no
  /// test is checked, and no failure is stored. It may replace any table. A view that another such script has
  /// defined, and that cannot follow the change, is a plain table until it is defined again.
  bool is_one_model = false;
  /// Gives the steps of a `.py` file, in order.
  std::function<std::vector<ProgramStep>(const std::filesystem::path&)> load_steps;
};

/// The files that a run of these paths takes, in order. A folder gives its `.sql` files, and the `.py` files
/// that have steps, by their paths.
DELTAIC_API std::vector<std::filesystem::path> project_files(const std::vector<std::filesystem::path>& paths);
/// The text of a SQL file, which must be UTF-8.
DELTAIC_API std::string read_script(const std::filesystem::path& file);
DELTAIC_API std::string read_script(std::istream& in, const std::string& name);

/// Refreshes every view, and reports those that had work to do.
DELTAIC_API std::vector<StepReport> refresh_pipeline(Store& store);
/// Adds the rows of a sample file to a table, which it creates if need be. From then on the store is on
/// trial: it creates no sink, and its statements write no file.
DELTAIC_API void load_stand_in(Store& store, const std::string& table, const std::string& file);
/// The first rows of every table and view, for a person to read.
DELTAIC_API std::string preview(Store& store);

}  // namespace deltaic
