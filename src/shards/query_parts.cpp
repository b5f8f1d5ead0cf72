#include "shards/query_parts.hpp"

#include <duckdb/common/serializer/deserializer.hpp>
#include <duckdb/common/serializer/serializer.hpp>
#include <duckdb/function/aggregate/distributive_functions.hpp>
#include <duckdb/function/function_binder.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/optimizer/column_binding_replacer.hpp>
#include <duckdb/planner/expression/bound_aggregate_expression.hpp>
#include <duckdb/storage/statistics/node_statistics.hpp>

#include "plan/translator.hpp"
#include "shards/head.hpp"
#include "sql/errors.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::shards {
namespace {

using duckdb::ClientContext;
using duckdb::FunctionData;

constexpr const char* kPartFunction = "deltaic_on_shards";
constexpr const char* kPartWithInputFunction = "deltaic_on_shards_with";
constexpr const char* kGatherFunction = "deltaic_gather";

/// The calls that gather and read its input have no `plan`.
struct Part final : duckdb::TableFunctionData {
  duckdb::unique_ptr<FunctionData> Copy() const override { return duckdb::make_uniq<Part>(*this); }
  bool Equals(const FunctionData& other) const override {
    return plan == other.Cast<Part>().plan && input == other.Cast<Part>().input;
  }

  std::string plan;
  /// The number of the only shard that it asks, plus one, or else zero.
  std::uint64_t sole = 0;
  std::uint64_t rows = 0;
  /// Tells its input from those of the query's other parts. Zero if it has none.
  std::uint64_t input = 0;
};

/// Runs the parts of one context's queries in turn, and keeps what the planner has counted for them.
struct PartRunner final : duckdb::ClientContextState {
  explicit PartRunner(ClientContext& context) : runner(*context.db) {}

  std::mutex mutex;
  views::ViewRunner runner;
};

using Collection = duckdb::unique_ptr<duckdb::ColumnDataCollection>;

/// In the context of a query: the inputs of its parts, as far as they are gathered.
struct Gathered final : duckdb::ClientContextState {
  static Gathered& of(ClientContext& context) {
    return *context.registered_state->GetOrCreate<Gathered>(kGatherFunction);
  }

  void QueryEnd() override { inputs.clear(); }

  void add(ClientContext& context, std::uint64_t number, duckdb::DataChunk& rows) {
    const std::lock_guard lock(mutex);
    Collection& all = inputs[number];
    if (!all) all = duckdb::make_uniq<duckdb::ColumnDataCollection>(context, rows.GetTypes());
    all->Append(rows);
  }

  /// Null if it has no rows.
  Collection take(std::uint64_t number) {
    const std::lock_guard lock(mutex);
    return std::move(inputs[number]);
  }

  std::mutex mutex;
  std::map<std::uint64_t, Collection> inputs;
};

/// In the context of a runner: the input of its part.
struct PartInput final : duckdb::ClientContextState {
  static PartInput& of(ClientContext& context) {
    return *context.registered_state->GetOrCreate<PartInput>(plan::kInputAtHead);
  }

  Collection rows;
  duckdb::ColumnDataScanState read;
};

struct PartRows final : duckdb::GlobalTableFunctionState {
  void run(ClientContext& context, const Part& part) {
    const store::Transaction& transaction = sql::transaction_of(context);
    const auto own = context.registered_state->GetOrCreate<PartRunner>(kPartFunction, context);
    const std::lock_guard lock(own->mutex);
    own->runner.serve(&sql::Session::of(context));
    PartInput& input = PartInput::of(*own->runner.connection().context);
    const std::shared_ptr<void> serving(nullptr, [&](void*) {
      input.read = {};
      input.rows.reset();
      own->runner.serve(nullptr);
    });
    input.rows = Gathered::of(context).take(part.input);
    if (input.rows)
      input.rows->InitializeScan(input.read, duckdb::ColumnDataScanProperties::DISALLOW_ZERO_COPY);

    views::Settings settings = views::settings_of(context);
    views::keep_variables_used(settings, "");
    const views::ViewProgram program =
        own->runner.load(transaction, part.plan, {.settings = settings, .choices = {.ends_at_head = true}});
    const store::Progress nothing;
    views::ProgramRun run(own->runner, transaction, program, {nothing, false, transaction.now()});
    views::shards_of(transaction)
        .run_once(transaction, store::View{}, run,
                  part.sole > 0 ? std::optional(part.sole - 1) : std::nullopt);

    Types types;
    for (const store::Column& column : program.columns) types.push_back(column.type);
    rows = duckdb::make_uniq<duckdb::ColumnDataCollection>(context, types);
    std::mutex appending;
    run.finish([&](Worker, const Batch& batch) {
      const std::lock_guard turn(appending);
      for_each_copy(batch, 1, [&](duckdb::DataChunk& some) { rows->Append(some); });
    });
    rows->InitializeScan(read);
  }

  Collection rows;
  duckdb::ColumnDataScanState read;
};

using GlobalState = duckdb::unique_ptr<duckdb::GlobalTableFunctionState>;

/// A table function of a `Part`, which only a plan can name.
duckdb::TableFunction planned_function(const char* name, duckdb::table_function_t next) {
  const auto refuse = [](ClientContext&, duckdb::TableFunctionBindInput&, Types&,
                         duckdb::vector<duckdb::Identifier>&) -> duckdb::unique_ptr<FunctionData> {
    throw duckdb::BinderException("this function cannot be called");
  };
  duckdb::TableFunction function(name, Types{}, next, refuse);
  function.cardinality = [](ClientContext&, const FunctionData* data) {
    return duckdb::make_uniq<duckdb::NodeStatistics>(data->Cast<Part>().rows);
  };
  function.to_string = [](duckdb::TableFunctionToStringInput& input) {
    const auto& part = input.bind_data->Cast<Part>();
    duckdb::InsertionOrderPreservingMap<std::string> lines;
    if (!part.plan.empty()) lines["Shards"] = part.sole > 0 ? "only " + std::to_string(part.sole - 1) : "all";
    return lines;
  };
  function.serialize = [](duckdb::Serializer& out, duckdb::optional_ptr<FunctionData> data,
                          const duckdb::BoundTableFunction&) {
    const auto& part = data->Cast<Part>();
    out.WriteProperty(100, "plan", part.plan);
    out.WriteProperty(101, "sole", part.sole);
    out.WriteProperty(102, "rows", part.rows);
    out.WriteProperty(103, "input", part.input);
  };
  function.deserialize = [](duckdb::Deserializer& in,
                            duckdb::BoundTableFunction&) -> duckdb::unique_ptr<FunctionData> {
    auto part = duckdb::make_uniq<Part>();
    in.ReadProperty(100, "plan", part->plan);
    in.ReadProperty(101, "sole", part->sole);
    in.ReadProperty(102, "rows", part->rows);
    in.ReadProperty(103, "input", part->input);
    return part;
  };
  return function;
}

duckdb::TableFunction part_function() {
  duckdb::TableFunction function = planned_function(
      kPartFunction, [](ClientContext&, duckdb::TableFunctionInput& call, duckdb::DataChunk& output) {
        auto& result = call.global_state->Cast<PartRows>();
        result.rows->Scan(result.read, output);
      });
  function.init_global = [](ClientContext& context, duckdb::TableFunctionInitInput& call) -> GlobalState {
    auto result = duckdb::make_uniq<PartRows>();
    sql::called_by_duckdb([&] { result->run(context, call.bind_data->Cast<Part>()); });
    return result;
  };
  return function;
}

duckdb::TableFunction gather_function() {
  duckdb::TableFunction function = planned_function(kGatherFunction, nullptr);
  function.in_out_function = [](duckdb::ExecutionContext& context, duckdb::TableFunctionInput& call,
                                duckdb::DataChunk& input, duckdb::DataChunk&) {
    Gathered::of(context.client).add(context.client, call.bind_data->Cast<Part>().input, input);
    return duckdb::OperatorResultType::NEED_MORE_INPUT;
  };
  return function;
}

/// It reads one row, which comes once its input is gathered.
duckdb::TableFunction part_with_input_function() {
  duckdb::TableFunction function = planned_function(kPartWithInputFunction, nullptr);
  function.init_global = [](ClientContext&, duckdb::TableFunctionInitInput&) -> GlobalState {
    return duckdb::make_uniq<PartRows>();
  };
  function.in_out_function = [](duckdb::ExecutionContext& context, duckdb::TableFunctionInput& call,
                                duckdb::DataChunk&, duckdb::DataChunk& output) {
    auto& result = call.global_state->Cast<PartRows>();
    if (!result.rows)
      sql::called_by_duckdb([&] { result.run(context.client, call.bind_data->Cast<Part>()); });
    return result.rows->Scan(result.read, output) ? duckdb::OperatorResultType::HAVE_MORE_OUTPUT
                                                  : duckdb::OperatorResultType::NEED_MORE_INPUT;
  };
  return function;
}

duckdb::TableFunction input_function() {
  return planned_function(plan::kInputAtHead,
                          [](ClientContext& context, duckdb::TableFunctionInput&, duckdb::DataChunk& output) {
                            PartInput& input = PartInput::of(context);
                            if (input.rows) input.rows->Scan(input.read, output);
                          });
}

Owner call_of(duckdb::TableIndex index, const duckdb::TableFunction& function, Part part,
              const Types& types) {
  duckdb::vector<duckdb::Identifier> names;
  while (names.size() < types.size()) names.emplace_back("column" + std::to_string(names.size()));
  auto get = duckdb::make_uniq<duckdb::LogicalGet>(index, duckdb::BoundTableFunction(function),
                                                   duckdb::make_uniq<Part>(std::move(part)), types, names);
  for (std::size_t column = 0; column < names.size(); ++column) get->AddColumnId(column);
  return get;
}

/// Puts a call with the same columns in the place of `op`, and returns what was there.
Owner replace_by_call(duckdb::Binder& binder, Owner& root, Owner& op, const duckdb::TableFunction& function,
                      Part part) {
  op->ResolveOperatorTypes();
  const duckdb::TableIndex index = binder.GenerateTableIndex();
  duckdb::ColumnBindingReplacer replacer;
  for (const duckdb::ColumnBinding& binding : op->GetColumnBindings()) {
    const duckdb::ProjectionIndex place(replacer.replacement_bindings.size());
    replacer.replacement_bindings.emplace_back(binding, duckdb::ColumnBinding(index, place));
  }
  part.rows = op->EstimateCardinality(binder.context);
  Owner call = call_of(index, function, std::move(part), op->types);
  Owner replaced = std::exchange(op, std::move(call));
  replacer.VisitOperator(*root);
  return replaced;
}

/// Gathers the rows as the input of `part`. It gives one row, and only after the last of those, however many
/// pipelines they come from.
Owner gathering(duckdb::Binder& binder, Owner rows, Part& part) {
  // The optimizer keeps the order of columns only under a projection.
  duckdb::vector<plan::Expr> columns;
  for (const duckdb::ColumnBinding& binding : rows->GetColumnBindings())
    columns.push_back(
        duckdb::make_uniq<duckdb::BoundColumnRefExpression>(rows->types[columns.size()], binding));
  Owner projection =
      duckdb::make_uniq<duckdb::LogicalProjection>(binder.GenerateTableIndex(), std::move(columns));
  projection->AddChild(std::move(rows));

  const duckdb::TableIndex index = binder.GenerateTableIndex();
  Part gather;
  gather.input = part.input = index.index + 1;
  gather.rows = 1;
  Owner get = call_of(index, gather_function(), std::move(gather), {duckdb::LogicalType::BOOLEAN});
  get->AddChild(std::move(projection));

  duckdb::vector<plan::Expr> count;
  count.push_back(
      duckdb::FunctionBinder(binder.context).BindAggregateFunction(duckdb::CountStarFun::GetFunction(), {}));
  const duckdb::TableIndex groups = binder.GenerateTableIndex();
  Owner aggregate =
      duckdb::make_uniq<duckdb::LogicalAggregate>(groups, binder.GenerateTableIndex(), std::move(count));
  aggregate->AddChild(std::move(get));
  return aggregate;
}

}  // namespace

void hand_to_shards(duckdb::Binder& binder, Owner& root, Owner& part, Owner* input,
                    std::optional<std::size_t> sole) {
  Part call;
  call.sole = sole ? *sole + 1 : 0;
  Owner gathered;
  if (input != nullptr)
    gathered = gathering(binder, replace_by_call(binder, root, *input, input_function(), {}), call);
  part->ResolveOperatorTypes();
  call.plan = plan::save_plan(binder.context, *part);
  replace_by_call(binder, root, part, gathered ? part_with_input_function() : part_function(),
                  std::move(call));
  if (gathered) part->AddChild(std::move(gathered));
}

void register_query_parts(duckdb::DatabaseInstance& duckdb) {
  for (const auto make : {part_function, gather_function, part_with_input_function, input_function})
    duckdb::ExtensionLoader(duckdb, "deltaic").RegisterFunction(make());
}

}  // namespace deltaic::shards
