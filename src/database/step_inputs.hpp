#pragma once

#include <set>

#include <duckdb/main/client_context_state.hpp>

#include "sql/binding.hpp"
#include "sql/session.hpp"

namespace deltaic::database {

/// While it lives, notes what the statements and calls of a session use: all that a step depends on.
class StepInputs {
 public:
  explicit StepInputs(sql::Session& session);
  StepInputs(const StepInputs&) = delete;
  StepInputs& operator=(const StepInputs&) = delete;
  ~StepInputs();

  /// For calls that reach an object without a query. They do nothing outside a step.
  static void note_read(duckdb::ClientContext& context, store::ObjectId object);
  static void note_write(duckdb::ClientContext& context, store::ObjectId object);

  /// Whatever was read, written or merely named.
  std::vector<store::ObjectId> objects() const { return scope_.objects(); }
  /// Whether something was read, and all of it from the store.
  bool read_only_tables() const;

 private:
  struct Reads;
  static void note_scans(duckdb::LogicalOperator& plan, Reads& reads);

  duckdb::shared_ptr<duckdb::ClientContext> context_;
  sql::BindingScope scope_;
  duckdb::shared_ptr<Reads> reads_;
  sql::Session::Watching watching_;
};

}  // namespace deltaic::database
