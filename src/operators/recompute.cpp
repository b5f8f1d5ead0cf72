#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/operator/logical_column_data_get.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>

#include "index/cursor.hpp"
#include "operators/compiler.hpp"
#include "operators/duckdb_part.hpp"
#include "operators/emitter.hpp"
#include "operators/function_results.hpp"
#include "operators/projection.hpp"

namespace deltaic::operators {
namespace {

void for_each_placeholder(duckdb::LogicalOperator& op,
                          const std::function<void(duckdb::LogicalColumnDataGet&)>& visit) {
  if (op.type == duckdb::LogicalOperatorType::LOGICAL_CHUNK_GET)
    visit(op.Cast<duckdb::LogicalColumnDataGet>());
  for (const auto& child : op.children) for_each_placeholder(*child, visit);
}

duckdb::idx_t unused_table_index(const duckdb::LogicalOperator& op) {
  duckdb::idx_t unused = 0;
  for (const duckdb::TableIndex index : op.GetTableIndex()) unused = std::max(unused, index.index + 1);
  for (const auto& child : op.children) unused = std::max(unused, unused_table_index(*child));
  return unused;
}

/// DuckDB's optimizer keeps the order of a plan's columns only under a projection: it swaps a join's sides.
duckdb::unique_ptr<duckdb::LogicalOperator> with_fixed_columns(duckdb::unique_ptr<duckdb::LogicalOperator> op,
                                                               const Types& types) {
  duckdb::vector<plan::Expr> columns;
  for (const auto& binding : op->GetColumnBindings())
    columns.push_back(duckdb::make_uniq<duckdb::BoundColumnRefExpression>(types[columns.size()], binding));
  auto projection = duckdb::make_uniq<duckdb::LogicalProjection>(duckdb::TableIndex(unused_table_index(*op)),
                                                                 std::move(columns));
  projection->AddChild(std::move(op));
  return projection;
}

/// A part that has no incremental form, such as a scan of files or a call of `random()`.
///
/// Rule:  when anything that it reads has changed, DuckDB runs the part on whole inputs; emit the difference
///        from its last result. What is below and above it stays incremental.
/// State: each input's rows, and the last result.
/// Cost:  the whole part.
class Recompute final : public Operator {
 public:
  Recompute(plan::Recompute& part, plan::Node& node, Compiler& compiler)
      : results_(Layout::spread(compiler.plan(), node.columns)),
        types_(compiler.plan().types(part.results)),
        outputs_(part.results, node.columns),
        columns_(node.columns),
        slot_(compiler.add_index(results_)),
        holder_(compiler.add_holder()) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      const Columns& columns = node.inputs[i]->columns;
      const Layout layout = Layout::spread(compiler.plan(), columns);
      inputs_.push_back({compiler.compile(*node.inputs[i]),
                         layout,
                         columns,
                         {columns, part.placeholder_columns[i]},
                         compiler.add_index(layout)});
    }
    // The node keeps its reason, by which the operators above tell whether it is a constant.
    part_ = std::exchange(part, {.reason = part.reason});
  }

  void run(Step& step, const Consumer& out) const override {
    bool stale =
        step.is_first() || part_.is_volatile || std::ranges::any_of(part_.tables, [&](store::ObjectId table) {
          return step.cursors->at(table) != step.transaction.get(table)->contents.position;
        });
    for (const Input& input : inputs_)
      stale |= !step.revise(input.slot, collect(step, *input.source, input.layout)).change.runs.empty();
    if (!stale || step.is_repeat) return;
    step.recomputed.push_back(part_.reason);

    Collector difference(results_, step.blobs());
    const Consumer add = [&](Worker worker, const Batch& batch) { difference.add(worker, batch); };
    auto answering = step.results != nullptr ? step.results->answer_duckdb(step, holder_) : nullptr;
    if (part_.part) {
      run_in_duckdb(step, with_inputs(step), outputs_.before(add));
    } else {
      run_in_duckdb(step, part_.query, types_, outputs_.before(add));
    }
    answering.reset();
    difference.add(step.indexes[slot_], -1);
    emit_all(step.revise(slot_, difference.finish()).change, results_, columns_, out);
  }

 private:
  struct Input {
    OperatorPtr source;
    Layout layout;
    Columns columns;
    Projection wanted;
    Slot slot;
  };

  duckdb::unique_ptr<duckdb::LogicalOperator> with_inputs(const Step& step) const {
    auto copy = part_.part->Copy(*step.connection.context);
    for_each_placeholder(*copy, [&](duckdb::LogicalColumnDataGet& get) {
      const auto found = std::ranges::find(part_.placeholders, get.table_index);
      if (found == part_.placeholders.end()) return;
      const Input& input = inputs_[static_cast<std::size_t>(found - part_.placeholders.begin())];
      auto rows = make_collection(step, get.chunk_types);
      const Consumer append = [&](Worker, const Batch& batch) { rows->Append(batch.rows); };
      Emitter emitter(input.layout, nullptr, input.columns, 0, input.wanted.before(append));
      Cursor cursor(step.indexes[input.slot]);
      for (cursor.seek(0); cursor.valid(); cursor.next()) {
        for (Weight copies = cursor.entry().weight; copies > 0; --copies)
          emitter.emit(1, cursor.entry().bytes.data());
      }
      emitter.flush();
      get.collection->Combine(*rows);
    });
    return with_fixed_columns(std::move(copy), types_);
  }

  Layout results_;
  Types types_;
  Projection outputs_;
  Columns columns_;
  Slot slot_;
  std::size_t holder_;
  std::vector<Input> inputs_;
  plan::Recompute part_;
};

}  // namespace

OperatorPtr make(plan::Recompute& part, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Recompute>(part, node, compiler);
}

}  // namespace deltaic::operators
