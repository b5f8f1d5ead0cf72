#include "shards/query_parts.hpp"

#include <duckdb/catalog/catalog_entry/aggregate_function_catalog_entry.hpp>
#include <duckdb/common/serializer/deserializer.hpp>
#include <duckdb/common/serializer/serializer.hpp>
#include <duckdb/common/vector/list_vector.hpp>
#include <duckdb/common/vector/struct_vector.hpp>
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

/// A part's input has only `rows` of these.
struct Part final : duckdb::TableFunctionData {
  duckdb::unique_ptr<FunctionData> Copy() const override { return duckdb::make_uniq<Part>(*this); }
  bool Equals(const FunctionData& other) const override { return plan == other.Cast<Part>().plan; }

  std::string plan;
  /// The number of the only shard that it asks, plus one, or else zero.
  std::uint64_t sole = 0;
  std::uint64_t rows = 0;
};

/// Runs the parts of one context's queries in turn, and keeps what the planner has counted for them.
struct PartRunner final : duckdb::ClientContextState {
  explicit PartRunner(ClientContext& context) : runner(*context.db) {}

  std::mutex mutex;
  views::ViewRunner runner;
};

/// In the context of a runner: the input of its part, as the list of its rows.
struct PartInput final : duckdb::ClientContextState {
  static PartInput& of(ClientContext& context) {
    return *context.registered_state->GetOrCreate<PartInput>(plan::kInputAtHead);
  }

  duckdb::Vector* list = nullptr;
  std::size_t given = 0;
};

struct PartRows final : duckdb::GlobalTableFunctionState {
  void run(ClientContext& context, const Part& part, duckdb::Vector* input) {
    const store::Transaction& transaction = sql::transaction_of(context);
    const auto own = context.registered_state->GetOrCreate<PartRunner>(kPartFunction, context);
    const std::lock_guard lock(own->mutex);
    own->runner.serve(&sql::Session::of(context));
    const std::shared_ptr<void> serving(nullptr, [&](void*) { own->runner.serve(nullptr); });
    PartInput& shown = PartInput::of(*own->runner.connection().context);
    shown.list = input;
    shown.given = 0;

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

  duckdb::unique_ptr<duckdb::ColumnDataCollection> rows;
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
    const std::uint64_t sole = input.bind_data->Cast<Part>().sole;
    duckdb::InsertionOrderPreservingMap<std::string> lines;
    lines["Shards"] = sole > 0 ? "only " + std::to_string(sole - 1) : "all";
    return lines;
  };
  function.serialize = [](duckdb::Serializer& out, duckdb::optional_ptr<FunctionData> data,
                          const duckdb::BoundTableFunction&) {
    const auto& part = data->Cast<Part>();
    out.WriteProperty(100, "plan", part.plan);
    out.WriteProperty(101, "sole", part.sole);
    out.WriteProperty(102, "rows", part.rows);
  };
  function.deserialize = [](duckdb::Deserializer& in,
                            duckdb::BoundTableFunction&) -> duckdb::unique_ptr<FunctionData> {
    auto part = duckdb::make_uniq<Part>();
    in.ReadProperty(100, "plan", part->plan);
    in.ReadProperty(101, "sole", part->sole);
    in.ReadProperty(102, "rows", part->rows);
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
    sql::called_by_duckdb([&] { result->run(context, call.bind_data->Cast<Part>(), nullptr); });
    return result;
  };
  return function;
}

/// It reads one row, with the list.
duckdb::TableFunction part_with_input_function() {
  duckdb::TableFunction function = planned_function(kPartWithInputFunction, nullptr);
  function.init_global = [](ClientContext&, duckdb::TableFunctionInitInput&) -> GlobalState {
    return duckdb::make_uniq<PartRows>();
  };
  function.in_out_function = [](duckdb::ExecutionContext& context, duckdb::TableFunctionInput& call,
                                duckdb::DataChunk& input, duckdb::DataChunk& output) {
    auto& result = call.global_state->Cast<PartRows>();
    if (!result.rows) {
      input.Flatten();
      sql::called_by_duckdb(
          [&] { result.run(context.client, call.bind_data->Cast<Part>(), input.data.data()); });
    }
    return result.rows->Scan(result.read, output) ? duckdb::OperatorResultType::HAVE_MORE_OUTPUT
                                                  : duckdb::OperatorResultType::NEED_MORE_INPUT;
  };
  return function;
}

duckdb::TableFunction input_function() {
  return planned_function(
      plan::kInputAtHead, [](ClientContext& context, duckdb::TableFunctionInput&, duckdb::DataChunk& output) {
        PartInput& input = PartInput::of(context);
        if (duckdb::FlatVector::IsNull(*input.list, 0)) return;
        const duckdb::list_entry_t all = *duckdb::FlatVector::GetData<duckdb::list_entry_t>(*input.list);
        const std::size_t count = std::min<std::size_t>(kBatchRows, all.length - input.given);
        if (count == 0) return;
        const std::size_t first = all.offset + std::exchange(input.given, input.given + count);
        auto& columns = duckdb::StructVector::GetEntries(duckdb::ListVector::GetChildMutable(*input.list));
        for (std::size_t i = 0; i < columns.size(); ++i)
          output.data[i].Slice(columns[i], first, first + count);
        output.SetChildCardinality(count);
      });
}

/// Puts a call with the same columns in the place of `op`, and returns what was there.
Owner replace_by_call(duckdb::Binder& binder, Owner& root, Owner& op, const duckdb::TableFunction& function,
                      Part part) {
  op->ResolveOperatorTypes();
  const duckdb::TableIndex index = binder.GenerateTableIndex();
  duckdb::ColumnBindingReplacer replacer;
  duckdb::vector<duckdb::Identifier> names;
  for (const duckdb::ColumnBinding& binding : op->GetColumnBindings()) {
    replacer.replacement_bindings.emplace_back(
        binding, duckdb::ColumnBinding(index, duckdb::ProjectionIndex(names.size())));
    names.emplace_back("column" + std::to_string(names.size()));
  }
  part.rows = op->EstimateCardinality(binder.context);
  auto get =
      duckdb::make_uniq<duckdb::LogicalGet>(index, duckdb::BoundTableFunction(function),
                                            duckdb::make_uniq<Part>(std::move(part)), op->types, names);
  for (std::size_t column = 0; column < names.size(); ++column) get->AddColumnId(column);
  Owner replaced = std::exchange(op, std::move(get));
  replacer.VisitOperator(*root);
  return replaced;
}

/// One row, with a list of all those of `rows`.
Owner as_list(duckdb::Binder& binder, Owner rows) {
  duckdb::vector<plan::Expr> columns;
  for (const duckdb::ColumnBinding& binding : rows->GetColumnBindings())
    columns.push_back(
        duckdb::make_uniq<duckdb::BoundColumnRefExpression>(rows->types[columns.size()], binding));
  duckdb::FunctionBinder functions(binder.context);
  duckdb::vector<plan::Expr> row;
  row.push_back(functions.BindScalarFunction(duckdb::Identifier::DefaultSchema(), "row", std::move(columns)));
  auto& list = duckdb::Catalog::GetEntry<duckdb::AggregateFunctionCatalogEntry>(
      binder.context, duckdb::QualifiedName(SYSTEM_CATALOG, DEFAULT_SCHEMA, "list"));
  const auto function = list.functions.GetFunctionByArguments(binder.context, {row[0]->GetReturnType()});
  duckdb::vector<plan::Expr> calls;
  calls.push_back(functions.BindAggregateFunction(function, std::move(row)));
  const duckdb::TableIndex groups = binder.GenerateTableIndex();
  Owner aggregate =
      duckdb::make_uniq<duckdb::LogicalAggregate>(groups, binder.GenerateTableIndex(), std::move(calls));
  aggregate->AddChild(std::move(rows));
  return aggregate;
}

}  // namespace

void hand_to_shards(duckdb::Binder& binder, Owner& root, Owner& part, Owner* input,
                    std::optional<std::size_t> sole) {
  Owner list = input != nullptr ? as_list(binder, replace_by_call(binder, root, *input, input_function(), {}))
                                : nullptr;
  part->ResolveOperatorTypes();
  Part call;
  call.plan = plan::save_plan(binder.context, *part);
  call.sole = sole ? *sole + 1 : 0;
  replace_by_call(binder, root, part, list ? part_with_input_function() : part_function(), std::move(call));
  if (list) part->AddChild(std::move(list));
}

void register_query_parts(duckdb::DatabaseInstance& duckdb) {
  for (const auto make : {part_function, part_with_input_function, input_function})
    duckdb::ExtensionLoader(duckdb, "deltaic").RegisterFunction(make());
}

}  // namespace deltaic::shards
