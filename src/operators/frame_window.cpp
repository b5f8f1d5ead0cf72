#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_column_data_get.hpp>
#include <duckdb/planner/operator/logical_projection.hpp>
#include <duckdb/planner/operator/logical_window.hpp>

#include "base/sizes.hpp"
#include "operators/compiler.hpp"
#include "operators/duckdb_part.hpp"
#include "operators/emitter.hpp"
#include "operators/exact_frames.hpp"
#include "operators/place_functions.hpp"
#include "operators/slices.hpp"
#include "plan/order_observers.hpp"

namespace deltaic::operators {
namespace {

using duckdb::LogicalType;
using duckdb::TableIndex;

// The tables of the plan that DuckDB runs. Its input is the columns read, then a slice's number and a row's.
const TableIndex kInput(1);
const TableIndex kWindow(2);
const TableIndex kOutput(3);

plan::Expr column_of(TableIndex table, std::size_t position, const LogicalType& type) {
  return duckdb::make_uniq<duckdb::BoundColumnRefExpression>(
      type, duckdb::ColumnBinding(table, duckdb::ProjectionIndex(position)));
}

duckdb::BoundOrderByNode order_of_index(const Columns& read) {
  return {duckdb::OrderType::ASCENDING, duckdb::OrderByNullType::NULLS_LAST,
          column_of(kInput, read.size() + 1, LogicalType::BIGINT)};
}

/// The function over the input of DuckDB's plan, with each slice as a partition.
plan::Expr over_slices(const duckdb::Expression& planned, const Columns& read) {
  plan::Expr copy = planned.Copy();
  duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundColumnRefExpression>(
      copy, [&](const duckdb::Expression& column, plan::Expr& owner) {
        owner = column_of(kInput, plan::position_of(read, *plan::as_column(column)), column.GetReturnType());
      });
  auto& function = copy->Cast<duckdb::BoundWindowExpression>();
  make_exact(function);
  function.PartitionsMutable().push_back(column_of(kInput, read.size(), LogicalType::BIGINT));
  if (plan::ignores_ties(function)) {
    function.OrderByMutable().clear();
    function.OrderByMutable().push_back(order_of_index(read));
  }
  return copy;
}

/// A row's place in its slice, from 1. Every slice must break ties as the index does, even for functions that
/// need the ties in their order. DuckDB sorts once for orders that start alike, so this longer order does it.
plan::Expr place_in_slice(duckdb::ClientContext& context, std::span<const plan::Expr> functions,
                          const Columns& read) {
  auto place = plan::bound_row_number(context);
  place->PartitionsMutable().push_back(column_of(kInput, read.size(), LogicalType::BIGINT));
  for (const plan::Expr& expression : functions) {
    const auto& function = expression->Cast<duckdb::BoundWindowExpression>();
    if (plan::ignores_ties(function)) continue;
    for (const duckdb::BoundOrderByNode& key : function.OrderBy())
      place->OrderByMutable().push_back(key.Copy());
    break;
  }
  place->OrderByMutable().push_back(order_of_index(read));
  return place;
}

Columns columns_read(const plan::FrameWindow& window) {
  Columns read;
  for (const plan::Expr& function : window.functions)
    read = plan::united(std::move(read), plan::columns_in(*function));
  return read;
}

plan::Order order_with_bounds(const plan::FrameWindow& window) {
  plan::Order order = window.order;
  for (const plan::Reach& reach : {window.behind, window.ahead}) {
    if (reach.unit == plan::Reach::Unit::kRange)
      order.push_back({reach.bound, order[0].descending, order[0].nulls_first});
  }
  return plan::followed_by(std::move(order), window.ties);
}

/// Window functions that look at a frame or at neighbours: sliding aggregates, `lag`, `lead`, `ntile` and
/// more.
///
/// Rule:  cut out the rows whose frames a change reaches, with the rows that those frames take in. DuckDB
///        evaluates all such slices in one query, and their results replace the stored ones.
/// State: the rows by partition and order, and the same with their results.
/// Cost:  twice the frame for each change, and one query. A frame without a bound is its whole partition.
class FrameWindow final : public Operator {
 public:
  FrameWindow(const plan::FrameWindow& window, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        read_(columns_read(window)),
        input_types_(compiler.plan().types(read_)),
        layout_(compiler.plan(), node.inputs[0]->columns, window.partition, order_with_bounds(window),
                plan::united(plan::only(node.columns, node.inputs[0]->columns), read_)),
        results_layout_(Layout::plain(compiler.plan(), window.results)),
        columns_(node.columns),
        order_parts_(window.order.size()),
        behind_(window.behind),
        ahead_(window.ahead),
        by_place_(PlaceFunctions::of(window)),
        rows_(compiler.add_index(layout_, *node.inputs[0])),
        results_(compiler.add_index(layout_, *node.inputs[0])) {
    compiler.format(results_).layout = layout_.followed_by(results_layout_);
    input_types_.insert(input_types_.end(), 2, LogicalType::BIGINT);
    for (const plan::Expr& function : window.functions) functions_.push_back(over_slices(*function, read_));
  }

  void run(Step& step, const Consumer& out) const override {
    const Revision rows = step.revise(rows_, collect(step, *input_, layout_));
    if (rows.change.runs.empty()) return;
    const Index change = step.revise(results_, new_results(step, rows)).change;
    for_each_range(change.stored_entries(), [&](Worker worker, HashRange range) {
      Emitter emitter(layout_, &results_layout_, columns_, worker, std::cref(out));
      Cursor cursor(change);
      for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next()) {
        const std::string_view row = layout_.prefix(cursor.entry().bytes, layout_.parts().size());
        emitter.emit(cursor.entry().weight, row.data(), row.data() + row.size());
      }
      emitter.flush();
    });
  }

 private:
  /// One copy of a row in a slice. Only a row that is reached has a weight.
  struct Pending {
    Entry entry;
    /// The position of the slice's first row.
    std::int64_t slice;
  };

  /// The change of the index of results.
  Index new_results(const Step& step, const Revision& rows) const {
    Sorter results(step.blobs());
    Cursor old(step.indexes[results_]);
    Slicer slicer(rows.after(), layout_, order_parts_, behind_, ahead_, step.memory());
    std::pmr::vector<Pending> pending(&step.memory());
    for (Group group(rows, layout_, {}); group.enter_next();) {
      const Key& key = group.key();
      for (auto changes = group.changes(); !changes.empty();) {
        const Slice& slice = slicer.next(key, changes);
        for (old.seek_key(key.hash, key.bytes, slice.from);
             old.valid() && old.entry().bytes.substr(0, slice.to.size()) <= slice.to; old.next()) {
          results.add(0, {key.hash, old.entry().bytes, -old.entry().weight});
        }
        if (by_place_) {
          by_place_->evaluate(slice.rows, layout_, layout_.key_parts() + order_parts_, results);
          continue;
        }
        const auto number = static_cast<std::int64_t>(pending.size());
        for (std::size_t i = 0; i < slice.rows.size(); ++i) {
          const Weight reached = Weight{i >= slice.first_reached && i < slice.end_reached};
          pending.insert(pending.end(), static_cast<std::size_t>(slice.rows[i].weight),
                         {{key.hash, slice.rows[i].bytes, reached}, number});
        }
        if (pending.size() < sizes().window_query_rows) continue;
        evaluate(step, pending, results);
        pending.clear();
      }
    }
    if (!pending.empty()) evaluate(step, pending, results);
    return results.finish();
  }

  duckdb::unique_ptr<duckdb::ColumnDataCollection> decode(const Step& step,
                                                          std::span<const Pending> pending) const {
    auto rows = make_collection(step, input_types_);
    Emitter emitter(layout_, nullptr, read_, 0, [&](Worker, const Batch& batch) {
      duckdb::DataChunk chunk;
      for (const duckdb::Vector& column : batch.rows.data) chunk.data.push_back(duckdb::Vector::Ref(column));
      auto* slices =
          duckdb::FlatVector::GetDataMutable<std::int64_t>(chunk.data.emplace_back(LogicalType::BIGINT));
      for (std::size_t i = 0; i < batch.size(); ++i) slices[i] = pending[rows->Count() + i].slice;
      chunk.data.emplace_back(LogicalType::BIGINT)
          .Sequence(static_cast<std::int64_t>(rows->Count()), 1, batch.size());
      chunk.SetChildCardinality(batch.size());
      rows->Append(chunk);
    });
    for (const Pending& row : pending) emitter.emit(1, row.entry.bytes.data());
    emitter.flush();
    return rows;
  }

  void evaluate(const Step& step, std::span<const Pending> pending, Sorter& results) const {
    // What DuckDB takes for a partition without counting it.
    constexpr std::uint64_t kUncountedBytesForARow = 16;
    MemoryBudget::Claim uncounted(step.memory());
    if (!uncounted.grow_to(kUncountedBytesForARow * pending.size()) &&
        pending.size() > 2 * Sizes().window_query_rows) {
      throw QueryError("a window's frame has no bound, and its partition of " +
                       std::to_string(pending.size()) +
                       " rows does not fit in memory_limit; raise that, or bound the frame");
    }
    auto window = duckdb::make_uniq<duckdb::LogicalWindow>(kWindow);
    window->AddChild(
        duckdb::make_uniq<duckdb::LogicalColumnDataGet>(kInput, input_types_, decode(step, pending)));
    window->expressions.push_back(place_in_slice(*step.connection.context, functions_, read_));
    duckdb::vector<plan::Expr> outputs;
    for (const plan::Expr& function : functions_) {
      outputs.push_back(column_of(kWindow, window->expressions.size(), function->GetReturnType()));
      window->expressions.push_back(function->Copy());
    }
    outputs.push_back(column_of(kInput, read_.size(), LogicalType::BIGINT));
    outputs.push_back(column_of(kWindow, 0, LogicalType::BIGINT));
    auto projection = duckdb::make_uniq<duckdb::LogicalProjection>(kOutput, std::move(outputs));
    projection->AddChild(std::move(window));

    RowEncoder encoder(exact_fields(functions_.size()));
    std::string bytes;
    run_in_duckdb(step, std::move(projection), [&](Worker, const Batch& batch) {
      encoder.encode(batch.rows);
      const auto numbers = [&](std::size_t column) {
        batch.rows.data[column].Flatten();
        return duckdb::FlatVector::GetData<std::int64_t>(batch.rows.data[column]);
      };
      const auto* slices = numbers(functions_.size());
      const auto* places = numbers(functions_.size() + 1);
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const Entry& row = pending[static_cast<std::size_t>(slices[i] + places[i] - 1)].entry;
        if (row.weight > 0) results.add(0, {row.hash, bytes.assign(row.bytes).append(encoder.row(i)), 1});
      }
    });
  }

  OperatorPtr input_;
  Columns read_;
  Types input_types_;
  Layout layout_;
  Layout results_layout_;
  Columns columns_;
  std::size_t order_parts_;
  plan::Reach behind_;
  plan::Reach ahead_;
  std::optional<PlaceFunctions> by_place_;
  Slot rows_;
  Slot results_;
  std::vector<plan::Expr> functions_;
};

}  // namespace

OperatorPtr make(plan::FrameWindow& window, plan::Node& node, Compiler& compiler) {
  return std::make_shared<FrameWindow>(window, node, compiler);
}

}  // namespace deltaic::operators
