#include <duckdb/planner/expression/bound_aggregate_expression.hpp>

#include "base/sizes.hpp"
#include "operators/emitter.hpp"
#include "operators/group.hpp"
#include "operators/projection.hpp"
#include "operators/summary.hpp"

namespace deltaic::operators {
namespace {

using duckdb::data_ptr_t;

/// Lets DuckDB allocate from a budget.
struct BudgetAllocation final : duckdb::PrivateAllocatorData {
  explicit BudgetAllocation(MemoryBudget& from) : memory(from) {}

  static data_ptr_t allocate(PrivateAllocatorData* self, duckdb::idx_t size) {
    return static_cast<data_ptr_t>(static_cast<BudgetAllocation*>(self)->memory.allocate(size));
  }
  static void free(PrivateAllocatorData* self, data_ptr_t start, duckdb::idx_t size) {
    static_cast<BudgetAllocation*>(self)->memory.deallocate(start, size);
  }
  static data_ptr_t reallocate(PrivateAllocatorData* self, data_ptr_t start, duckdb::idx_t old_size,
                               duckdb::idx_t size) {
    data_ptr_t moved = allocate(self, size);
    std::copy_n(start, std::min(old_size, size), moved);
    free(self, start, old_size);
    return moved;
  }

  MemoryBudget& memory;
};

/// The states of one of DuckDB's aggregates for up to a batch of groups. They live only within a step.
class States {
 public:
  States(const duckdb::BoundAggregateExpression& call, MemoryBudget& memory)
      : call_(call),
        allocator_(BudgetAllocation::allocate, BudgetAllocation::free, BudgetAllocation::reallocate,
                   duckdb::make_uniq<BudgetAllocation>(memory)) {}
  States(const States&) = delete;
  States& operator=(const States&) = delete;
  ~States() { clear(); }

  data_ptr_t add_group() {
    duckdb::AggregateStateInput input(call_.Function(), call_.BindInfo().get());
    data_ptr_t state = arena_.AllocateAligned(callbacks().GetStateSizeCallback()(input));
    callbacks().GetStateInitCallback()(input, &state, 1);
    return states_.emplace_back(state);
  }

  /// Adds each row to its state.
  void update(duckdb::DataChunk& arguments, std::vector<data_ptr_t>& states) {
    duckdb::AggregateInputData input(call_, arena_);
    duckdb::Vector targets = pointers(states);
    callbacks().GetStateUpdateCallback()(arguments.data.data(), input, arguments.ColumnCount(), targets,
                                         states.size());
  }

  /// Encodes the result of each group, and forgets them all.
  const RowEncoder& finish() {
    duckdb::DataChunk results;
    results.Initialize(duckdb::Allocator::DefaultAllocator(), {call_.GetReturnType()});
    duckdb::AggregateFinalizeInputData input(call_, arena_);
    duckdb::Vector sources = pointers(states_);
    callbacks().GetStateFinalizeCallback()(sources, input, results.data[0], states_.size(), 0);
    results.SetChildCardinality(states_.size());
    encoder_.encode(results);
    clear();
    return encoder_;
  }

 private:
  const duckdb::AggregateFunctionCallbacks& callbacks() const { return call_.Function().GetCallbacks(); }

  static duckdb::Vector pointers(std::vector<data_ptr_t>& states) {
    return {duckdb::LogicalType::POINTER, reinterpret_cast<data_ptr_t>(states.data()), states.size()};
  }

  void clear() {
    if (callbacks().HasStateDestructorCallback() && !states_.empty()) {
      duckdb::AggregateInputData input(call_, arena_);
      duckdb::Vector states = pointers(states_);
      callbacks().GetStateDestructorCallback()(states, input, states_.size());
    }
    states_.clear();
    arena_.Reset();
  }

  const duckdb::BoundAggregateExpression& call_;
  duckdb::Allocator allocator_;
  duckdb::ArenaAllocator arena_{allocator_};
  std::vector<data_ptr_t> states_;
  RowEncoder encoder_{exact_fields(1)};
};

/// Any other aggregate: median, list, string_agg, mode and so on.
///
/// Rule:  feed all rows of each touched group to DuckDB's function, many groups at a time. They come in the
///        call's order and then by value, so the result does not depend on the order of the changes.
/// State: the arguments by group, and each group's result.
/// Cost:  the rows of the touched groups.
class Holistic final : public Summary {
 public:
  Holistic(const plan::Call& call, const plan::Node& node, Compiler& compiler)
      : function_(call.function->Copy()),
        layout_(compiler.plan(), node.inputs[0]->columns, node.as<plan::Aggregate>()->keys, call.order,
                call.arguments),
        read_(plan::united({}, call.arguments)),
        arguments_(read_, call.arguments),
        rows_(compiler.add_index(layout_, *node.inputs[0])),
        results_(compiler.add_index(layout_, *node.inputs[0])) {
    compiler.format(results_).layout = layout_.key_followed_by(Layout::plain(compiler.plan(), {call.result}));
    if (call.filter) filter_ = plan::position_of(node.inputs[0]->columns, *call.filter);
    const duckdb::LogicalType& type = function().GetReturnType();
    is_plain_mode_ = call.name == "mode" &&
                     plan::contains_all(call.arguments, plan::columns_of(call.order)) && !type.IsNested() &&
                     equal_means_identical(type);
    States states(function(), MemoryBudget::unlimited());
    states.add_group();
    value_of_nothing_ = states.finish().row(0);
  }

  std::string_view value(std::string_view result) const override {
    return result.substr(layout_.key(result).size());
  }
  std::string_view value_of_nothing() const override { return value_of_nothing_; }

  Run start(Step& step) const override {
    const auto rows = std::make_shared<Collector>(layout_, step.blobs());
    return {[this, rows](Worker worker, const Batch& batch) { rows->add(worker, batch, filter_); },
            [this, rows, &step] { return advance(step, rows->finish()); }};
  }

 private:
  Revision advance(Step& step, Index change) const {
    const Revision rows = step.revise(rows_, std::move(change));
    Sorter results(step.blobs());
    for_each_range(rows.change.stored_entries(),
                   [&](Worker worker, HashRange range) { summarize(step, rows, worker, range, results); });
    return step.revise(results_, results.finish());
  }

  const duckdb::BoundAggregateExpression& function() const {
    return function_->Cast<duckdb::BoundAggregateExpression>();
  }

  /// DuckDB's `mode` would count each value in memory of its own. The index has counted them already.
  Row commonest(Group& group) const {
    const std::size_t part = layout_.part_of(read_[0]);
    Row best;
    for (group.seek(); group.valid(); group.next()) {
      const bool is_null = layout_.part(group.row().bytes, part)[0] == static_cast<char>(tag::kNull);
      if (!is_null && group.row().after > best.after) best = group.row();
    }
    return best;
  }

  void summarize(const Step& step, const Revision& rows, Worker worker, HashRange range,
                 Sorter& results) const {
    States states(function(), step.memory());
    std::size_t open_rows = 0;
    std::vector<Key> keys;
    std::vector<data_ptr_t> state_of_row;
    const Consumer update = [&](Worker, const Batch& batch) {
      step.transaction.check_interrupt();
      states.update(batch.rows, state_of_row);
      state_of_row.clear();
    };
    Emitter emitter(layout_, nullptr, read_, worker, arguments_.before(update));
    const auto finish_groups = [&] {
      emitter.flush();
      const RowEncoder& values = states.finish();
      for (std::size_t i = 0; i < keys.size(); ++i) {
        results.add(worker, {keys[i].hash, std::string(keys[i].bytes).append(values.row(i)), 1});
      }
      keys.clear();
      open_rows = 0;
    };

    Cursor old(step.indexes[results_]);
    old.expect(rows.change);
    for (Group group(rows, layout_, range); group.enter_next();) {
      old.seek_key(group.key().hash, group.key().bytes);
      if (old.valid()) results.add(worker, {group.key().hash, old.entry().bytes, -1});
      data_ptr_t state = nullptr;
      const auto feed = [&](std::string_view row, Weight copies) {
        for (; copies > 0; --copies, ++open_rows) {
          if (state == nullptr) state = states.add_group();
          state_of_row.push_back(state);
          emitter.emit(1, row.data());
        }
      };
      if (is_plain_mode_) {
        const Row row = commonest(group);
        feed(row.bytes, std::min<Weight>(row.after, 1));
      } else {
        for (group.seek(); group.valid(); group.next()) feed(group.row().bytes, group.row().after);
      }
      if (state != nullptr) keys.push_back(group.key());
      if (keys.size() == kBatchRows || open_rows >= sizes().open_group_rows) finish_groups();
    }
    if (!keys.empty()) finish_groups();
  }

  plan::Expr function_;
  Layout layout_;
  Columns read_;
  Projection arguments_;
  Slot rows_;
  Slot results_;
  std::optional<std::size_t> filter_;
  bool is_plain_mode_ = false;
  std::string value_of_nothing_;
};

}  // namespace

std::unique_ptr<Summary> make_holistic(const plan::Call& call, const plan::Node& node, Compiler& compiler) {
  return std::make_unique<Holistic>(call, node, compiler);
}

}  // namespace deltaic::operators
