#include "sql/key_join.hpp"

#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/operator/logical_comparison_join.hpp>
#include <duckdb/planner/operator/logical_extension_operator.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>
#include "sql/binding.hpp"
#include "sql/evaluator.hpp"
#include "sql/scan_function.hpp"
#include "sql/session.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/key_hash.hpp"
#include "store/rows/row_index.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::sql {
namespace {

using duckdb::JoinType;
using duckdb::LogicalOperator;
using duckdb::PhysicalOperator;

/// Passes its input on, and notes the key of each row.
class NoteKeys final : public PhysicalOperator {
 public:
  NoteKeys(duckdb::PhysicalPlan& plan, PhysicalOperator& input, Expressions key,
           std::shared_ptr<JoinedKeys> joined)
      : PhysicalOperator(plan, duckdb::PhysicalOperatorType::EXTENSION, input.types,
                         input.estimated_cardinality),
        key_(std::move(key)),
        joined_(std::move(joined)) {
    children.push_back(input);
  }

  std::string GetName() const override { return "NOTE_KEYS"; }
  bool ParallelOperator() const override { return true; }

  /// Each run of the plan starts with this.
  duckdb::unique_ptr<duckdb::GlobalOperatorState> GetGlobalOperatorState(
      duckdb::ClientContext& context) const override {
    const std::lock_guard guard(joined_->mutex);
    joined_->hashes.clear();
    joined_->too_many = false;
    return PhysicalOperator::GetGlobalOperatorState(context);
  }

  duckdb::OperatorResultType Execute(duckdb::ExecutionContext& context, duckdb::DataChunk& input,
                                     duckdb::DataChunk& output, duckdb::GlobalOperatorState& /*shared*/,
                                     duckdb::OperatorState& /*state*/) const override {
    output.Reference(input);
    const std::lock_guard guard(joined_->mutex);
    joined_->too_many |= joined_->hashes.size() + input.size() > joined_->limit;
    if (!joined_->too_many) {
      store::KeyHashes keys;
      keys.compute(Evaluator(context.client, key_)(input), key_.size());
      std::ranges::copy(keys.hashes(), std::back_inserter(joined_->hashes));
    }
    return duckdb::OperatorResultType::NEED_MORE_INPUT;
  }

 private:
  Expressions key_;
  std::shared_ptr<JoinedKeys> joined_;
};

class LogicalNoteKeys final : public duckdb::LogicalExtensionOperator {
 public:
  LogicalNoteKeys(duckdb::unique_ptr<LogicalOperator> input, Expressions key,
                  std::shared_ptr<JoinedKeys> joined)
      : LogicalExtensionOperator(std::move(key)), joined_(std::move(joined)) {
    SetEstimatedCardinality(input->estimated_cardinality);
    children.push_back(std::move(input));
  }

  std::string GetName() const override { return "NOTE_KEYS"; }
  bool SupportSerialization() const override { return false; }
  duckdb::vector<duckdb::ColumnBinding> GetColumnBindings() override {
    return children[0]->GetColumnBindings();
  }
  PhysicalOperator& CreatePlan(duckdb::ClientContext& /*context*/,
                               duckdb::PhysicalPlanGenerator& planner) override {
    return planner.Make<NoteKeys>(planner.CreatePlan(*children[0]), std::move(expressions), joined_);
  }

 private:
  void ResolveTypes() override { types = children[0]->types; }

  std::shared_ptr<JoinedKeys> joined_;
};

bool is_join(const LogicalOperator& op, std::initializer_list<JoinType> types) {
  return op.type == duckdb::LogicalOperatorType::LOGICAL_COMPARISON_JOIN &&
         std::ranges::count(types, op.Cast<duckdb::LogicalComparisonJoin>().join_type) > 0;
}

/// Whether each of its rows comes from one row of its first input, and from no other.
bool streams(const LogicalOperator& op) {
  using enum duckdb::LogicalOperatorType;
  return op.type == LOGICAL_FILTER || op.type == LOGICAL_PROJECTION ||
         is_join(op, {JoinType::INNER, JoinType::LEFT, JoinType::SEMI, JoinType::ANTI, JoinType::MARK});
}

/// The scan of a table's current rows that streams into an operator, if any.
duckdb::LogicalGet* scan_below(LogicalOperator& op) {
  if (streams(op)) return scan_below(*op.children[0]);
  const bool is_ours =
      op.type == duckdb::LogicalOperatorType::LOGICAL_GET && scanned_table(op.Cast<duckdb::LogicalGet>());
  return is_ours ? &op.Cast<duckdb::LogicalGet>() : nullptr;
}

/// The column of that scan which an expression over the output of `op` is, in its own type or a wider one.
std::optional<std::size_t> source_column(const duckdb::Expression& expression, LogicalOperator& op) {
  if (duckdb::BoundCastExpression::IsCast(expression)) {
    const auto& value =
        duckdb::BoundCastExpression::Child(expression.Cast<duckdb::BoundFunctionExpression>());
    return store::widens(value.GetReturnType(), expression.GetReturnType()) ? source_column(value, op)
                                                                            : std::nullopt;
  }
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_COLUMN_REF) return std::nullopt;
  const duckdb::ColumnBinding binding = expression.Cast<duckdb::BoundColumnRefExpression>().Binding();
  if (op.type == duckdb::LogicalOperatorType::LOGICAL_PROJECTION) {
    const bool is_own = op.Cast<duckdb::LogicalProjection>().table_index == binding.table_index;
    return is_own ? source_column(*op.expressions[binding.column_index], *op.children[0]) : std::nullopt;
  }
  if (streams(op)) return source_column(expression, *op.children[0]);
  const auto& scan = op.Cast<duckdb::LogicalGet>();
  if (scan.table_index != binding.table_index) return std::nullopt;
  return StoreTable::stored_column(scan.GetColumnIds()[binding.column_index].GetPrimaryIndex());
}

/// What the build side has for each of these columns. Empty unless it has all.
Expressions build_key(duckdb::LogicalComparisonJoin& join, std::span<const std::size_t> columns) {
  Expressions key;
  for (const std::size_t column : columns) {
    const auto equality = std::ranges::find_if(join.conditions, [&](const duckdb::JoinCondition& condition) {
      return condition.IsComparison() &&
             condition.GetComparisonType() == duckdb::ExpressionType::COMPARE_EQUAL &&
             source_column(condition.GetLHS(), *join.children[0]) == column &&
             !condition.GetRHS().IsVolatile();
    });
    if (equality == join.conditions.end()) return {};
    key.push_back(equality->GetRHS().Copy());
  }
  return key;
}

void rewrite_join(duckdb::ClientContext& context, duckdb::LogicalComparisonJoin& join) {
  duckdb::LogicalGet* scan = scan_below(*join.children[0]);
  if (scan == nullptr) return;
  auto& data = scan->bind_data->Cast<ScanData>();
  const store::ObjectPtr table = transaction_of(context).get(data.table->id());
  for (const store::RowIndex& index : table->contents.indexes) {
    Expressions key =
        index.key.expressions.empty() ? build_key(join, store::columns_of(*table, index.key)) : Expressions();
    if (key.empty()) continue;
    const auto joined = data.joined_keys.emplace_back(std::make_shared<JoinedKeys>());
    joined->index = index.key;
    joined->limit = store::most_look_ups(*table);
    join.children[1] =
        duckdb::make_uniq<LogicalNoteKeys>(std::move(join.children[1]), std::move(key), joined);
  }
}

}  // namespace

void look_up_joined_keys(duckdb::ClientContext& context, LogicalOperator& plan) {
  // The parts of a recursion run many times, and some keep what they have built.
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_RECURSIVE_CTE) return;
  for (const auto& child : plan.children) look_up_joined_keys(context, *child);
  if (is_join(plan,
              {JoinType::INNER, JoinType::RIGHT, JoinType::SEMI, JoinType::RIGHT_SEMI, JoinType::RIGHT_ANTI}))
    rewrite_join(context, plan.Cast<duckdb::LogicalComparisonJoin>());
}

}  // namespace deltaic::sql
