#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/store.hpp"
#include "sql/session.hpp"
#include "sql/statement.hpp"
#include "store/catalog/transaction.hpp"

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

/// Defines, refreshes and checks materialized views, and keeps their compiled plans between statements.
/// Every method works inside the caller's transaction, and commits nothing.
class Views {
 public:
  explicit Views(sql::Session& session);
  ~Views();

  /// Returns a warning for the user, or nothing. `ordered_stream` is as in `ViewNotes`.
  std::optional<std::string> create(store::Transaction& transaction,
                                    const sql::CreateMaterializedView& statement,
                                    const std::string& ordered_stream = {});
  /// Brings one view up to date with its inputs as they are. The caller rolls back if it throws.
  RefreshReport refresh(store::Transaction& transaction, store::ObjectId id, bool full);
  /// Gives a view that has lost its plan the columns that its next refresh will.
  void replan(store::Transaction& transaction, store::ObjectId id);

  /// Call after something that the view reads has changed. It keeps its state if its plan still has the
  /// fingerprint that it had before. A `ConflictError` if it must be rebuilt and cannot be.
  void keep_state(store::Transaction& transaction, store::ObjectId id, std::uint64_t fingerprint);
  /// Call first if the change since `before` may have given its inputs wider types. If the rows for a rebuild
  /// are gone, this converts its state and rows to those types, where that is sure to give the same as a
  /// rebuild. Otherwise it changes nothing.
  void widen_state(store::Transaction& transaction, store::ObjectId id, const store::Snapshot& before);
  /// Whether its rows can only be added to.
  bool only_grows(store::Transaction& transaction, store::ObjectId view);

  Explanation explain(store::Transaction& transaction, const std::string& query,
                      const std::string& ordered_stream = {});
  Explanation explain(store::Transaction& transaction, store::ObjectId view);
  /// Throws a `StoreError` unless the view, which must not be stale, equals its query, computed afresh.
  /// Returns why the two could not be compared, if so.
  std::optional<std::string> verify(store::Transaction& transaction, store::ObjectId id);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::views
