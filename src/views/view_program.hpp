#pragma once

#include "operators/circuit.hpp"
#include "operators/function_results.hpp"
#include "sql/session.hpp"
#include "views/view_notes.hpp"

namespace deltaic::operators {
class StateFormat;
}

namespace deltaic::views {

/// What `EXPLAIN INCREMENTAL` reports.
struct Explanation {
  bool incremental = true;
  std::string reasons;
  std::string plan;
  bool continuous = false;
  std::optional<std::string> time_column;
  /// Absent if unbounded.
  std::optional<store::Time> lookback;
  std::optional<store::Time> lookahead;
};

/// Adds it to a list for the user to read, unless it is there already.
void add_reason(std::string& reasons, const std::string& reason);

/// A view's query, planned and compiled.
struct ViewProgram {
  /// Whether a state with this fingerprint is one that it can go on from.
  bool fits(std::uint64_t stored) const { return stored == fingerprint || stored == format_1_fingerprint; }
  bool can_run_here() const;
  bool has_delta_join() const { return !notes.choices.guesses.empty(); }

  std::string query;
  /// The query is a part of a plain one, as `plan::save_plan` gives it.
  bool is_saved_plan = false;
  ViewNotes notes;
  std::vector<store::Column> columns;
  /// Everything that the query names, with the definitions that it was bound against.
  std::map<store::ObjectId, std::shared_ptr<const store::Definition>> dependencies;
  /// The tables and views whose rows it reads.
  std::vector<store::ObjectId> inputs;
  /// The columns of those that it reads, each as its object and its id.
  std::set<std::pair<store::ObjectId, std::size_t>> columns_read;
  /// Columns of its own on which its rows are unique, if there are such.
  std::vector<std::size_t> key;
  /// The indexes of its inputs that must be there when it runs.
  std::vector<store::SharedIndex> probed;
  /// Those inputs whose watermarks it follows.
  std::set<store::ObjectId> watermarked;
  std::optional<plan::Continuity> continuity;
  /// The input whose rows each meet the others once, or zero.
  store::ObjectId enriched_input = 0;
  std::uint64_t fingerprint = 0;
  std::uint64_t format_1_fingerprint = 0;
  Explanation explanation;
  bool is_volatile = false;
  bool is_append_only = false;
  /// No row leaves it, unless one leaves a materialized view that it reads.
  bool grows_with_its_views = false;
  /// DuckDB computes some of its rows, so that floats can differ in their last bits from run to run.
  bool uses_duckdb = false;
  /// The callbacks that this process must have registered for it to run.
  std::vector<std::string> callbacks;
  /// The user's functions that it was bound to. It cannot run with one that is known only from its note.
  std::vector<sql::UserFunctionPtr> functions;
  bool reads_clock = false;
  /// The order in which it meets its rows can make an expression fail that a build would not.
  bool may_fail_in_passing = false;
  bool keeps_state = true;
  /// Absent unless the shards run a part of it.
  std::optional<plan::Cut> cut;
  /// Absent if DuckDB runs the whole query.
  std::optional<operators::Circuit> circuit;
  /// In place of the circuit, if it was compiled to convert a state.
  std::shared_ptr<const operators::StateFormat> state_format;
};

/// DuckDB binds and evaluates only inside a transaction. This one writes nothing, and costs no query. Within
/// another it does nothing.
class ReadingScope {
 public:
  explicit ReadingScope(duckdb::Connection& connection);
  ReadingScope(const ReadingScope&) = delete;
  ReadingScope& operator=(const ReadingScope&) = delete;
  ~ReadingScope();

 private:
  duckdb::TransactionContext& transaction_;
  bool is_outermost_;
};

/// Lets queries be bound against an earlier snapshot while it lives.
class EarlierScope {
 public:
  EarlierScope(store::Transaction& transaction, const store::Snapshot& earlier)
      : transaction_(transaction), present_(transaction.savepoint()) {
    transaction.roll_back_to(std::make_shared<const store::Snapshot>(earlier));
  }
  EarlierScope(const EarlierScope&) = delete;
  EarlierScope& operator=(const EarlierScope&) = delete;
  ~EarlierScope() { transaction_.roll_back_to(present_); }

 private:
  store::Transaction& transaction_;
  store::Transaction::Savepoint present_;
};

/// What one run of a program starts from.
struct Occasion {
  /// The view's, as stored.
  const store::Progress& progress;
  /// If not, it gives every row, and takes only the results of functions from there.
  bool goes_on = false;
  store::Time now = 0;
  /// Whether the progress afterwards is to have this time.
  bool is_timed = false;
};

/// Makes and runs view programs, on a connection of its own.
class ViewRunner {
 public:
  explicit ViewRunner(duckdb::DatabaseInstance& duckdb) : connection_(duckdb) {}

  /// It works for this session from now on, or for none.
  void serve(sql::Session* session);
  sql::Session& session() const { return *session_; }

  /// Follows `notes` where they say anything, and completes them. With the snapshot `before_widening`, the
  /// program cannot run, and has a `state_format`.
  ViewProgram compile(const store::Transaction& transaction, const std::string& query, ViewNotes notes,
                      const store::Kind& kind, const store::Snapshot* before_widening = nullptr);
  /// The same for a saved plan.
  ViewProgram load(const store::Transaction& transaction, const std::string& plan, ViewNotes notes);

  /// For a program that is not cut: gives the change since the occasion's progress. Returns the progress
  /// afterwards, and adds to `recomputed` why any part was computed from whole inputs. Programs that use no
  /// DuckDB query may run at once, inside one `ReadingScope`.
  store::Progress run(const store::Transaction& transaction, const ViewProgram& program,
                      const Occasion& occasion, const Consumer& out, std::vector<std::string>& recomputed,
                      const operators::Streams* streams = nullptr);

  duckdb::Connection& connection() { return connection_; }

 private:
  friend class ProgramRun;

  void compile(ViewProgram& program, const store::Transaction& transaction, const store::Kind& kind,
               const store::Snapshot* before_widening);
  Index& spare_results(const ViewProgram& program, const store::Progress& start);

  sql::Session* session_ = nullptr;
  duckdb::Connection connection_;
  plan::Statistics statistics_;
  /// As in a `Step`. So the programs that it has run must go before it does.
  std::atomic<std::uint64_t> cached_bytes_ = 0;
  /// What functions gave in the last step of each query. If the next starts from the same place, that one was
  /// not committed.
  struct Attempt {
    std::vector<store::Position> start;
    Index results;
  };
  std::map<std::string, Attempt> attempts_;
};

/// What `ViewRunner::run` does, for a program whose cut needs rounds first. Its arguments must outlive it.
class ProgramRun {
 public:
  ProgramRun(ViewRunner& runner, const store::Transaction& transaction, const ViewProgram& program,
             const Occasion& occasion, const operators::Streams* streams = nullptr,
             operators::SharedReads* reads = nullptr);

  const ViewProgram& program() const { return program_; }
  operators::Step& step() { return step_; }

  /// Call for each round in turn, once the step has its post.
  void send(std::size_t round);
  store::Progress finish(const Consumer& out);

 private:
  void in_scope(const std::function<void()>& work);

  ViewRunner& runner_;
  const ViewProgram& program_;
  bool is_timed_;
  operators::Step step_;
  std::optional<operators::FunctionResults> results_;
};

}  // namespace deltaic::views
