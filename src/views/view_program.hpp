#pragma once

#include "views/view_notes.hpp"
#include "views/views.hpp"
#include "operators/circuit.hpp"

namespace deltaic::operators {
class StateFormat;
}

namespace deltaic::views {

/// A view's query, planned and compiled.
struct ViewProgram {
  std::string query;
  ViewNotes notes;
  std::vector<store::Column> columns;
  /// Everything that the query names, with the definitions that it was bound against.
  std::map<store::ObjectId, std::shared_ptr<const store::Definition>> dependencies;
  /// The tables and views whose rows it reads.
  std::vector<store::ObjectId> inputs;
  /// Those of them whose watermarks it follows.
  std::set<store::ObjectId> watermarked;
  std::optional<plan::Continuity> continuity;
  std::uint64_t fingerprint = 0;
  Explanation explanation;
  bool is_volatile = false;
  bool is_append_only = false;
  /// DuckDB computes some of its rows, so that floats can differ in their last bits from run to run.
  bool uses_duckdb = false;
  /// The callbacks that this process must have registered for it to run.
  std::vector<std::string> callbacks;
  bool keeps_state = true;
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

/// Makes and runs view programs, on a connection of its own.
class ViewRunner {
 public:
  explicit ViewRunner(sql::Session& session) : session_(session) {}

  /// Follows `notes` where they say anything, and completes them. With the snapshot `before_widening`, the
  /// program cannot run, and has a `state_format`.
  ViewProgram compile(const store::Transaction& transaction, const std::string& query, ViewNotes notes,
                      const store::Kind& kind, const store::Snapshot* before_widening = nullptr);

  /// Gives the change since `progress`, or every row if that is null. Returns the progress afterwards, and
  /// adds to `recomputed` why any part was computed from whole inputs.
  store::Progress run(const store::Transaction& transaction, const ViewProgram& program,
                      const store::Progress* progress, const Consumer& out,
                      std::vector<std::string>& recomputed, const operators::Feed& feed = {},
                      const operators::Streams* streams = nullptr);
  /// Gives the new rows of `input`, joined with the other inputs as they are now. The state never holds a row
  /// of `input`, so changes to the others meet nothing.
  store::Progress enrich(const store::Transaction& transaction, const ViewProgram& program,
                         const store::Progress* progress, store::ObjectId input, const Consumer& out,
                         std::vector<std::string>& recomputed);

  duckdb::Connection& connection();

 private:
  sql::Session& session_;
  std::unique_ptr<duckdb::Connection> connection_;
  plan::Statistics statistics_;
};

}  // namespace deltaic::views
