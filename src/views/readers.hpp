// Which views read which objects.
#pragma once

#include <span>

#include "sql/session.hpp"

namespace deltaic::views {

/// Whether DuckDB has a function of this name.
bool is_built_in(sql::Session& session, const std::string& function);

/// The materialized views among `roots` and all that those read, each after its own inputs.
std::vector<store::ObjectId> views_in_order(const store::Transaction& transaction,
                                            std::span<const store::ObjectId> roots);

/// The objects that have been created, redefined or robbed of their plans since `before`, and all that read
/// them. No other can be harmed by the change.
std::set<store::ObjectId> affected_since(const store::Transaction& transaction,
                                         const store::Snapshot& before);

/// Finds what a view reads now. A `ConflictError` if its query no longer binds.
void bind_again(sql::Session& session, store::Transaction& transaction, const store::Object& view);

/// Call after a statement that changed `before`. Throws a `ConflictError` that names the reader if a view can
/// no longer be bound, would read itself, or refreshes on commit but reads a view that does not.
void check_readers(sql::Session& session, store::Transaction& transaction, const store::Snapshot& before);

/// Whether the changes since `before` have taken a view's plan away, or changed what a new one would be made
/// from.
bool has_lost_its_plan(const store::Transaction& transaction, store::ObjectId view,
                       const store::Snapshot& before);

/// What a query gives, and which objects it reads.
struct QueryShape {
  std::vector<std::string> names;
  Types types;
  std::vector<store::ObjectId> objects;
};
/// `inspect` is shown the bound plan.
QueryShape bind_query(duckdb::Connection& connection, const std::string& query,
                      void (*inspect)(duckdb::LogicalOperator&) = nullptr);

}  // namespace deltaic::views
