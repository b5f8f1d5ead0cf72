#pragma once

#include "views/reject_writer.hpp"
#include "zset/batch.hpp"

namespace deltaic::views {

/// Deals with the rows that would change the past of an insert-only view, as its `on_conflict` says.
class ViewConflicts {
 public:
  ViewConflicts(duckdb::ClientContext& context, store::Transaction& transaction, store::ObjectId view);

  /// Workers may call at once.
  void add(const Batch& batch);
  /// Stores the rejects, if they are kept.
  void finish() { rejects_.finish(); }

 private:
  duckdb::ClientContext& context_;

  store::ObjectPtr view_;
  RejectWriter rejects_;
};

}  // namespace deltaic::views
