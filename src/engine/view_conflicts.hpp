#pragma once

#include <mutex>

#include "store/table_writer.hpp"

namespace deltaic::engine {

/// Deals with the rows that would change the past of an insert-only view, as its `on_conflict` says.
class ViewConflicts {
 public:
  ViewConflicts(duckdb::ClientContext& context, store::Transaction& transaction, store::ObjectId view);

  /// Workers may call at once.
  void add(const Batch& batch);
  /// Stores the rejects, if they are kept.
  void finish();

 private:
  duckdb::ClientContext& context_;
  store::Transaction& transaction_;
  store::ObjectPtr view_;
  std::mutex mutex_;
  std::optional<duckdb::ColumnDataCollection> rejects_;
};

}  // namespace deltaic::engine
