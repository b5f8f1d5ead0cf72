#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/store.hpp"
#include "sql/session.hpp"
#include "sql/statement.hpp"
#include "store/catalog/transaction.hpp"
#include "views/view_program.hpp"
#include "views/view_step.hpp"

namespace deltaic::views {

/// Defines, refreshes and checks materialized views, and keeps their compiled plans between statements.
/// Every method works inside the caller's transaction, and commits nothing.
class Views {
 public:
  explicit Views(duckdb::DatabaseInstance& duckdb) : runner_(duckdb) {}

  /// It works for this session from now on, or for none.
  void serve(sql::Session* session) { runner_.serve(session); }

  /// Returns a warning for the user, or nothing. `ordered_stream` is as in `ViewNotes`.
  std::optional<std::string> create(store::Transaction& transaction,
                                    const sql::CreateMaterializedView& statement,
                                    const std::string& ordered_stream = {});
  /// Brings one view up to date with its inputs as they are. The caller rolls back if it throws.
  RefreshReport refresh(store::Transaction& transaction, store::ObjectId id, bool full);
  /// The same for several that do not read each other, on all cores. `each` is called for them in turn, and
  /// calls `refresh`, which by then has only to store most of the results.
  void refresh_together(store::Transaction& transaction, std::span<const store::ObjectId> views,
                        const std::function<void(store::ObjectId)>& each);
  /// Gives a view that has lost its plan the columns that its next refresh will.
  void replan(store::Transaction& transaction, store::ObjectId id);

  /// Call after something that the view reads has changed. It keeps its state if its plan still has the
  /// fingerprint that it had before. A `ConflictError` if it must be rebuilt and cannot be.
  void keep_state(store::Transaction& transaction, store::ObjectId id, std::uint64_t fingerprint);
  /// Call first if the change since `before` may have given its inputs wider types. If the rows for a rebuild
  /// are gone, this converts its state and rows to those types, where that is sure to give the same as a
  /// rebuild. Otherwise it changes nothing.
  void widen_state(store::Transaction& transaction, store::ObjectId id, const store::Snapshot& before);
  /// Call after a change. A `ConflictError` that names the reader if a column that one uses has been dropped
  /// or renamed since `before`.
  void check_lost_columns(store::Transaction& transaction, const store::Snapshot& before);

  /// Puts the views behind whose functions now have other code. If it `identifies`, it first finds that out
  /// again.
  void notice_functions(store::Transaction& transaction, bool identifies);
  /// The watermark that a continuous table would have with these of its streams.
  store::Time watermark_at(const store::Transaction& transaction, const store::Object& table,
                           const operators::Watermarks& streams);

  /// Whether its rows can only be added to. Unless it `looks_upstream`, the same is not asked of the views
  /// that it reads, whose rows then count as changing.
  bool only_grows(store::Transaction& transaction, store::ObjectId view, bool looks_upstream);

  Explanation explain(store::Transaction& transaction, const std::string& query,
                      const std::string& ordered_stream = {});
  Explanation explain(store::Transaction& transaction, store::ObjectId view);
  /// Throws a `StoreError` unless the view, which must not be stale, equals its query, computed afresh.
  /// Returns why the two could not be compared, if so.
  std::optional<std::string> verify(store::Transaction& transaction, store::ObjectId id);

  /// Whether the view calls a function that this process does not have.
  bool lacks_function(const store::Transaction& transaction, const store::Object& view);

 private:
  using ProgramPtr = std::shared_ptr<const ViewProgram>;
  struct Cached {
    ProgramPtr program;
    std::shared_ptr<const store::Definition> definition;
    /// Of its last step beside others.
    double seconds = 0;
  };
  duckdb::ClientContext& user_context() const { return runner_.session().context(); }
  ProgramPtr compile(const store::Transaction& transaction, const std::string& query, ViewNotes notes,
                     const store::Kind& kind);
  /// For the view as it is stored.
  ProgramPtr program_of(const store::Transaction& transaction, const store::Object& view);
  /// The same for one refresh. What it reads outside the store, such as a file, is bound again.
  ProgramPtr program_to_run(const store::Transaction& transaction, const store::Object& view);
  static std::vector<std::size_t> key_for(const store::Definition& view, const ViewProgram& program);
  static bool is_adopted(const store::Definition& view, const ViewProgram& program) {
    return view.implied_key == key_for(view, program) && view.probed == program.probed;
  }
  /// Stores what the program was made from.
  void adopt(store::Transaction& transaction, store::ObjectId view, const ProgramPtr& program);
  /// Plans the view again from the inputs as they are now.
  void replan(store::Transaction& transaction, const store::Object& view, bool keep_columns);
  /// Whether its state is from other code of its functions than this process has.
  bool has_other_functions(const store::Transaction& transaction, const store::Object& view);
  /// Null unless all that the view needs is a step from its state, which can run beside others.
  ProgramPtr program_to_run_ahead(const store::Transaction& transaction, const store::Object& view);
  /// Runs one step, and stores its rows and state.
  RefreshReport advance(store::Transaction& transaction, store::ObjectId view, const ViewProgram& program,
                        Start start);
  /// Adds what the analysis of time says.
  Explanation explain(const store::Transaction& transaction, const ViewProgram& program);
  /// An insert-only view keeps its rows through a rebuild, and a continuous table finds out for itself
  /// whether it needs old ones.
  static void refuse_rebuild_without_rows(const store::Transaction& transaction, const store::Object& view,
                                          const ViewProgram& program, const std::string& why);

  ViewRunner runner_;
  std::map<store::ObjectId, Cached> programs_;
  std::size_t next_sweep_ = 0;
  /// The steps that `refresh_together` has run.
  struct Ahead {
    ProgramPtr program;
    std::unique_ptr<ViewStep> step;
  };
  std::map<store::ObjectId, Ahead> ahead_;
};

}  // namespace deltaic::views
