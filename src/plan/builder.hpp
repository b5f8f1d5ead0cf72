#pragma once

#include <duckdb/main/client_context.hpp>

#include "plan/node.hpp"

namespace deltaic::plan {

/// Makes the columns and nodes of one plan. Methods that take `NodePtr&` put a node on top of it.
class Builder {
 public:
  Builder(Plan& plan, duckdb::ClientContext& context) : plan_(plan), context_(context) {}

  Plan& plan() const { return plan_; }
  duckdb::ClientContext& context() const { return context_; }
  duckdb::LogicalType type(ColumnId column) const { return plan_.type(column); }

  ColumnId add_column(duckdb::LogicalType type, std::string name = "");
  /// A new column with the type, name and origin of `original`.
  ColumnId copy_column(ColumnId original);
  Columns copy_columns(const Columns& originals);

  Expr ref(ColumnId column) const;
  Expr null(ColumnId like) const { return constant(duckdb::Value(type(like))); }
  Expr cast(Expr value, const duckdb::LogicalType& type) const;
  /// Binds one of DuckDB's scalar functions.
  template <class... Arguments>
  Expr call(const char* function, Arguments... arguments) const {
    duckdb::vector<Expr> list;
    (list.push_back(std::move(arguments)), ...);
    return call_with(function, std::move(list));
  }

  /// Stacks an operation that passes on its input's columns and adds `added`.
  static void stack(NodePtr& node, Operation operation, const Columns& added = {});
  /// Stacks an operation that gives only `columns`.
  static void reduce(NodePtr& node, Operation operation, const Columns& columns);
  static void filter(NodePtr& node, Expr condition);
  /// A column of `node` that holds the value.
  ColumnId compute(NodePtr& node, Expr value);
  /// A column whose encoding is equal, and ordered, as SQL compares `column`: it has its collation applied.
  ColumnId comparable(NodePtr& node, ColumnId column);

  static NodePtr unit();
  /// `mark` is used only by a mark join.
  static NodePtr join(JoinKind kind, NodePtr left, NodePtr right, std::vector<Expr> conditions,
                      ColumnId mark = 0);
  /// `sources` has the same number of columns for each input. The node's columns are new.
  NodePtr unite(std::vector<NodePtr> inputs, std::vector<Columns> sources);

  /// Groups by `keys`, which must be comparable, and changes them to the columns that hold them afterwards.
  void group(NodePtr& node, Columns& keys, std::vector<Call> calls, bool global);
  /// A call that gives the least or greatest value of a column that is not NULL.
  Call extreme(ColumnId column, bool greatest);

  /// Hands the node over for several readers.
  std::shared_ptr<SharedPlan> share(NodePtr node);
  /// A new reader, whose columns are new ones for `columns` in turn.
  NodePtr read(const std::shared_ptr<SharedPlan>& shared, const Columns& columns);
  /// Makes `node` one of two readers of itself, with its columns as they were, and returns the other.
  /// Changes `columns`, some of the node's, to the other's.
  NodePtr fork(NodePtr& node, Columns& columns);

 private:
  Expr call_with(const char* function, duckdb::vector<Expr> arguments) const;

  Plan& plan_;
  duckdb::ClientContext& context_;
};

}  // namespace deltaic::plan
