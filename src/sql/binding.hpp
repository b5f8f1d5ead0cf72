// What a planner needs to know about how DuckDB bound a query to the store.
#pragma once

#include <map>
#include <optional>
#include <set>

#include <duckdb.hpp>
#include <duckdb/planner/operator/logical_get.hpp>

#include "sql/user_functions.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::sql {

/// While it lives, notes each object of the store that is looked up through `context`. An outer scope
/// hears of them too.
class BindingScope {
 public:
  /// A table or view in `column_limits` shows only the columns whose ids are below that.
  explicit BindingScope(duckdb::ClientContext& context,
                        std::map<store::ObjectId, std::size_t> column_limits = {});
  BindingScope(const BindingScope&) = delete;
  BindingScope& operator=(const BindingScope&) = delete;
  ~BindingScope();

  /// Tables, views of both kinds, macros and types, in the order of their ids.
  std::vector<store::ObjectId> objects() const { return {objects_.begin(), objects_.end()}; }
  /// The user's own functions, by their names in lower case.
  const std::map<std::string, UserFunctionPtr>& functions() const { return functions_; }

  /// For the catalog: the scope of this context, or null.
  static BindingScope* of(duckdb::ClientContext& context);
  void note(store::ObjectId object);
  void note(const UserFunctionPtr& function);
  /// How many of its columns show.
  std::optional<std::size_t> column_limit(const store::Object& object) const;

 private:
  duckdb::ClientContext& context_;
  BindingScope* outer_;
  std::map<store::ObjectId, std::size_t> column_limits_;
  std::set<store::ObjectId> objects_;
  std::map<std::string, UserFunctionPtr> functions_;
};

/// The table or view whose current rows this node reads; none for `AT (VERSION ...)` and other functions.
/// Such a node has no filters inside it. Its column ids are the object's, or virtual ones such as `rowid`.
std::optional<store::ObjectId> scanned_table(const duckdb::LogicalGet& get);
/// Adds all of those. False if the plan also reads anything else.
bool add_scanned_tables(duckdb::LogicalOperator& plan, std::vector<store::ObjectId>& tables);

}  // namespace deltaic::sql
