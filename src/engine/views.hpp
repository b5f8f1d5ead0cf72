#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/store.hpp"
#include "sql/database.hpp"
#include "sql/statement.hpp"
#include "store/transaction.hpp"

namespace deltaic::engine {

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
  /// Whether its rows, as a materialized view, can only be added to.
  bool only_grows = false;
};

/// Defines, refreshes and checks materialized views, and keeps their compiled plans between statements.
/// Every method works inside the caller's transaction, and commits nothing.
class Views {
 public:
  explicit Views(sql::Database& database);
  ~Views();

  /// Returns a warning for the user, or nothing.
  std::optional<std::string> create(store::Transaction& transaction,
                                    const sql::CreateMaterializedView& statement);
  /// Brings one view up to date with its inputs as they are. The caller rolls back if it throws.
  RefreshReport refresh(store::Transaction& transaction, store::ObjectId id, bool full);
  /// Call after an input's columns were widened. The view keeps its state if its plan still has the
  /// fingerprint that it had before, which says that it reads none of them.
  void keep_state(store::Transaction& transaction, store::ObjectId id, std::uint64_t fingerprint);
  Explanation explain(store::Transaction& transaction, const std::string& query);
  Explanation explain(store::Transaction& transaction, store::ObjectId view);
  /// Throws a `StoreError` unless the view, which must not be stale, equals its query, computed afresh.
  void verify(store::Transaction& transaction, store::ObjectId id);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::engine
