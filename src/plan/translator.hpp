// Turns DuckDB's bound plan into ours. The methods are spread over the translate_*.cpp files.
#pragma once

#include <map>

#include <duckdb/planner/column_binding_map.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/operator/list.hpp>
#include <duckdb/planner/operator/logical_recursive_cte.hpp>

#include "plan/bind.hpp"
#include "plan/builder.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::plan {

/// What one of DuckDB's operators has become.
struct Relation {
  NodePtr node;
  /// Our column for each of the operator's.
  Columns columns;
  /// The order that DuckDB's rows would have, which `LIMIT` and some aggregates above it observe.
  Order order;
  /// The same columns, by DuckDB's names for them.
  duckdb::column_binding_map_t<ColumnId> bindings;
};

/// Fills in how an aggregate with these arguments is kept, if by sums.
bool classify_linear(Call& call, const Types& arguments);

/// Whether the aggregate's result tells in which order the rows came.
bool shows_row_order(const std::string& aggregate);

/// Whether its numbers of rows are.
bool is_constant(const duckdb::LogicalLimit& limit);

/// Whether the order of tied rows can change a result.
bool sees_ties(const duckdb::BoundWindowExpression& function);

class Translator {
 public:
  /// With a `range` in its kind, only the rows within that span of their table's watermark count. Unless the
  /// view `can_rebuild`, its windows get the operators that every release has given them.
  Translator(Builder& builder, const BoundQuery& query, const store::Transaction& transaction,
             const store::Kind& kind, bool can_rebuild)
      : build_(builder),
        binder_(*query.binder),
        transaction_(transaction),
        range_(kind.refreshing().range),
        is_plain_view_(kind.is<store::View>()),
        can_rebuild_(can_rebuild),
        keeps_format_1_plan_(query.is_of_format_1 && !can_rebuild),
        varies_by_row_(query.varies_by_row),
        has_row_order_(query.has_row_order) {}

  /// Takes the operator apart.
  Relation translate(duckdb::unique_ptr<duckdb::LogicalOperator>& op);

 private:
  using Owner = duckdb::unique_ptr<duckdb::LogicalOperator>;
  /// A call, with what its `Aggregate` cannot do by itself.
  struct WantedCall {
    Call call;
    bool distinct = false;
  };
  struct Window {
    Columns partition;
    Order order;
    /// The order among the rows that tie in `order`.
    Order ties;
    /// As in a `RunningWindow`.
    bool is_reversed = false;

    bool operator==(const Window&) const = default;
  };
  struct WindowCall {
    const duckdb::BoundWindowExpression* function = nullptr;
    std::optional<ColumnId> result;
  };

  // translate.cpp
  Relation dispatch(Owner& op);
  Expr rebind(const duckdb::Expression& expression, const Relation& input,
              const Relation* other = nullptr) const;
  ColumnId compute(Relation& input, const duckdb::Expression& expression);
  Columns compute(Relation& input, const duckdb::vector<Expr>& expressions);
  Order compute(Relation& input, const duckdb::vector<duckdb::BoundOrderByNode>& orders);
  Columns add_columns(const Types& types);
  Relation scan(duckdb::LogicalGet& get, store::ObjectId table);
  Relation read_cte(duckdb::LogicalCTERef& op);
  void keep_in_range(NodePtr& scan);
  Relation lateral(duckdb::LogicalGet& get);
  Relation values(duckdb::LogicalExpressionGet& op);
  Relation empty(duckdb::LogicalOperator& op);
  Relation filter(duckdb::LogicalFilter& op);
  Relation unnest(duckdb::LogicalUnnest& op);
  Relation limit(duckdb::LogicalLimit& op);
  Relation union_all(duckdb::LogicalOperator& op);

  // translate_join.cpp
  Relation join(duckdb::LogicalJoin& op);
  std::vector<Expr> join_conditions(duckdb::LogicalJoin& op, const Relation& left, const Relation& right);
  ColumnId mark_join(NodePtr& left, NodePtr right, std::vector<Expr> conditions);
  Expr unknown_if_null(NodePtr& left, NodePtr right, std::vector<Expr> conditions);

  // translate_aggregate.cpp
  Relation aggregate(duckdb::LogicalAggregate& op);
  WantedCall aggregate_call(Relation& input, const duckdb::BoundAggregateExpression& aggregate);
  bool classify_extreme(NodePtr& node, Call& call);
  void require(NodePtr& node, Call& call, Expr condition);
  ColumnId expand_grouping_sets(NodePtr& node, Columns& keys, const duckdb::LogicalAggregate& op);
  void group(NodePtr& node, Columns& keys, std::vector<WantedCall> wanted, bool global,
             std::vector<std::vector<Expr>> seeds);
  void distinct(Relation& relation, Columns keys);
  Relation distinct(duckdb::LogicalDistinct& op);
  Relation set_operation(duckdb::LogicalSetOperation& op);

  // translate_window.cpp
  Relation window(duckdb::LogicalWindow& op);
  ColumnId window_function(Relation& input, const duckdb::BoundWindowExpression& function,
                           const Window& given);
  std::optional<Call> running_call(Relation& input, const duckdb::BoundWindowExpression& function);
  std::optional<Call> as_running_call(Relation& input, const duckdb::BoundWindowExpression& function,
                                      Window& over);
  WantedCall window_aggregate(Relation& input, const duckdb::BoundWindowExpression& function);
  ColumnId partition_aggregate(Relation& input, const duckdb::BoundWindowExpression& function,
                               const Window& over);
  std::optional<ColumnId> session_bound(Relation& input, const duckdb::BoundWindowExpression& function,
                                        const Columns& partition);
  Reach reach(Relation& input, const duckdb::BoundWindowExpression& function, bool ahead);

  // translate_window_ties.cpp
  Columns tie_keys(Relation& input, const Window& window);
  void meet_ties_alike(Relation& input, std::vector<WindowCall*> calls, Window window);
  Columns columns_shown(Relation& input, const duckdb::BoundWindowExpression& function);

  // translate_recursion.cpp
  std::optional<std::string> why_not_by_level(duckdb::LogicalRecursiveCTE& cte) const;
  /// Whether it is a `LIMIT` on a recursion that goes by level, and ends without it.
  bool limits_finite_recursion(duckdb::LogicalOperator& op) const;
  Relation recursion(duckdb::LogicalRecursiveCTE& cte);
  Relation read_level(const Level& defined);

  // translate_recompute.cpp
  /// Why a function in the operator's own expressions makes DuckDB run it.
  std::optional<std::string> why_varying(duckdb::LogicalOperator& op) const;
  Relation recompute(Owner& op, std::string reason);
  bool stands_alone(const duckdb::LogicalOperator& op, std::vector<duckdb::TableIndex> defined = {}) const;
  void cut_inputs(duckdb::LogicalOperator& op, Node& node);

  struct Cte {
    std::shared_ptr<SharedPlan> plan;
    Columns columns;
    Order order;
  };

  Builder& build_;
  duckdb::Binder& binder_;
  const store::Transaction& transaction_;
  store::Time range_;
  /// It equals its query. Any other keeps DuckDB for the clock and for recursion.
  bool is_plain_view_;
  bool can_rebuild_;
  bool keeps_format_1_plan_;
  bool varies_by_row_;
  bool has_row_order_;
  std::map<duckdb::idx_t, Cte> ctes_;
  std::map<duckdb::idx_t, Level> levels_;
  /// Whether something above the present operator shows the order of its rows, so that the elements of a list
  /// are worth numbering.
  bool order_shows_ = false;
};

/// Why we have no operator for this one, as a phrase for users; nothing if we have.
std::optional<std::string> why_recomputed(duckdb::LogicalOperator& op);

/// Whether it is an inner or left join on equalities and one inequality.
bool is_plain_asof(const duckdb::LogicalComparisonJoin& join);

/// The table function by which a query that is cut reads what the head has gathered for it.
inline constexpr const char* kInputAtHead = "deltaic_at_head";

/// Whether a function reads only its arguments, so that the same ones always give the same rows.
bool is_pure_table_function(const duckdb::LogicalGet& get);

}  // namespace deltaic::plan
