#include "sql/key_join.hpp"

#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/execution/operator/join/physical_comparison_join.hpp>
#include <duckdb/execution/operator/projection/physical_projection.hpp>
#include <duckdb/execution/operator/scan/physical_table_scan.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>

#include "sql/catalog.hpp"
#include "sql/scan_function.hpp"
#include "zset/encoding.hpp"

namespace deltaic::sql {
namespace {

using duckdb::JoinType;
using duckdb::PhysicalOperator;
using duckdb::PhysicalOperatorType;
using Expressions = duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>;

/// A look-up costs about as much as scanning this many rows.
constexpr std::uint64_t kRowsScannedForALookUp = 32;
constexpr std::uint64_t kFewKeys = 64;

/// Passes its input on, and notes the key of each row.
class NoteKeys final : public PhysicalOperator {
 public:
  NoteKeys(duckdb::PhysicalPlan& plan, PhysicalOperator& input, Expressions key,
           std::shared_ptr<JoinedKeys> joined)
      : PhysicalOperator(plan, PhysicalOperatorType::EXTENSION, input.types, input.estimated_cardinality),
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
    joined_->keys.clear();
    joined_->too_many = false;
    return PhysicalOperator::GetGlobalOperatorState(context);
  }

  duckdb::OperatorResultType Execute(duckdb::ExecutionContext& context, duckdb::DataChunk& input,
                                     duckdb::DataChunk& output, duckdb::GlobalOperatorState& /*shared*/,
                                     duckdb::OperatorState& /*state*/) const override {
    output.Reference(input);
    const std::lock_guard guard(joined_->mutex);
    if (joined_->keys.size() + input.size() > joined_->limit) joined_->too_many = true;
    if (!joined_->too_many) note(context.client, input);
    return duckdb::OperatorResultType::NEED_MORE_INPUT;
  }

 private:
  void note(duckdb::ClientContext& context, duckdb::DataChunk& input) const {
    Types key_types;
    std::vector<Field> fields;
    for (const auto& part : key_) {
      fields.push_back(Field::key(key_types.size()));
      key_types.push_back(part->GetReturnType());
    }
    duckdb::DataChunk keys;
    keys.Initialize(context, key_types);
    duckdb::ExpressionExecutor(context, key_).Execute(input, keys);
    RowEncoder encoder(std::move(fields));
    encoder.encode(keys);
    for (std::size_t i = 0; i < input.size(); ++i) joined_->keys.emplace_back(encoder.row(i));
  }

  Expressions key_;
  std::shared_ptr<JoinedKeys> joined_;
};

/// The scan of a table's current rows that feeds an operator through filters and projections, if any.
duckdb::PhysicalTableScan* scan_below(PhysicalOperator& op) {
  if (op.type == PhysicalOperatorType::FILTER || op.type == PhysicalOperatorType::PROJECTION) {
    return scan_below(op.children[0]);
  }
  if (op.type != PhysicalOperatorType::TABLE_SCAN) return nullptr;
  auto& scan = op.Cast<duckdb::PhysicalTableScan>();
  return scan.function.GetName() == kScanFunctionName && !scan.bind_data->Cast<ScanData>().version ? &scan
                                                                                                   : nullptr;
}

/// The table's column that an expression over the output of `op` is, if it is one.
std::optional<std::size_t> source_column(const duckdb::Expression& expression, PhysicalOperator& op) {
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_REF) return std::nullopt;
  const std::size_t index = expression.Cast<duckdb::BoundReferenceExpression>().Index();
  if (op.type == PhysicalOperatorType::FILTER) {
    return op.types == op.children[0].get().types ? source_column(expression, op.children[0]) : std::nullopt;
  }
  if (op.type == PhysicalOperatorType::PROJECTION) {
    return source_column(*op.Cast<duckdb::PhysicalProjection>().select_list[index], op.children[0]);
  }
  return StoreTable::stored_column(op.Cast<duckdb::PhysicalTableScan>().column_ids[index].GetPrimaryIndex());
}

bool drops_unmatched_probes(JoinType type) {
  return type == JoinType::INNER || type == JoinType::RIGHT || type == JoinType::SEMI ||
         type == JoinType::RIGHT_SEMI || type == JoinType::RIGHT_ANTI;
}

void rewrite_join(duckdb::ClientContext& context, duckdb::PhysicalPlanGenerator& planner,
                  duckdb::PhysicalComparisonJoin& join) {
  duckdb::PhysicalTableScan* scan = scan_below(join.children[0]);
  if (scan == nullptr || !drops_unmatched_probes(join.join_type)) return;
  auto& data = scan->bind_data->Cast<ScanData>();
  const store::Definition& table = data.table->definition();
  if (!table.has_reliable_key()) return;
  Expressions key;
  for (const std::size_t column : table.primary_key) {
    const auto equality = std::ranges::find_if(join.conditions, [&](const duckdb::JoinCondition& condition) {
      return condition.IsComparison() &&
             condition.GetComparisonType() == duckdb::ExpressionType::COMPARE_EQUAL &&
             source_column(condition.GetLHS(), join.children[0]) == column &&
             !condition.GetRHS().IsVolatile() &&
             condition.GetRHS().GetReturnType() == table.columns[column].type;
    });
    if (equality == join.conditions.end()) return;
    key.push_back(equality->GetRHS().Copy());
  }
  const std::uint64_t rows = transaction_of(context).get(data.table->id())->contents.rows;
  data.joined_keys = std::make_shared<JoinedKeys>();
  data.joined_keys->limit = kFewKeys + rows / kRowsScannedForALookUp;
  join.children[1] = planner.Make<NoteKeys>(join.children[1].get(), std::move(key), data.joined_keys);
}

}  // namespace

void look_up_joined_keys(duckdb::ClientContext& context, duckdb::PhysicalPlanGenerator& planner,
                         PhysicalOperator& plan) {
  for (PhysicalOperator& child : plan.children) look_up_joined_keys(context, planner, child);
  if (plan.type == PhysicalOperatorType::HASH_JOIN)
    rewrite_join(context, planner, plan.Cast<duckdb::PhysicalComparisonJoin>());
}

}  // namespace deltaic::sql
