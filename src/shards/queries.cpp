// A plain query, or the reading half of a write, is cut as a view is. The largest parts that read split
// objects, and that every member can run, become calls of one table function. That runs its part as a first
// build of which nothing is stored. DuckDB does the rest at the head.
#include <duckdb/common/serializer/deserializer.hpp>
#include <duckdb/common/serializer/serializer.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <duckdb/optimizer/column_binding_replacer.hpp>
#include <duckdb/optimizer/optimizer.hpp>
#include <duckdb/optimizer/optimizer_extension.hpp>
#include <duckdb/storage/statistics/node_statistics.hpp>

#include "plan/translator.hpp"
#include "shards/head.hpp"
#include "sql/binding.hpp"
#include "sql/errors.hpp"
#include "sql/scan_function.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::shards {
namespace {

using duckdb::ClientContext;
using duckdb::FunctionData;
using duckdb::LogicalOperator;
using Owner = duckdb::unique_ptr<LogicalOperator>;
using enum duckdb::LogicalOperatorType;

constexpr const char* kPartFunction = "deltaic_on_shards";
/// Rows that the caller has handed in go to every shard with the plan.
constexpr std::size_t kMostRowsSent = 200'000;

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

struct PartRows final : duckdb::GlobalTableFunctionState {
  duckdb::unique_ptr<duckdb::ColumnDataCollection> rows;
  duckdb::ColumnDataScanState read;
};

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> run_part(ClientContext& context,
                                                              duckdb::TableFunctionInitInput& input) {
  return sql::called_by_duckdb([&] {
    const auto& part = input.bind_data->Cast<Part>();
    const store::Transaction& transaction = sql::transaction_of(context);
    const auto own = context.registered_state->GetOrCreate<PartRunner>(kPartFunction, context);
    const std::lock_guard lock(own->mutex);
    own->runner.serve(&sql::Session::of(context));
    const std::shared_ptr<void> serving(nullptr, [&](void*) { own->runner.serve(nullptr); });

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
    auto result = duckdb::make_uniq<PartRows>();
    result->rows = duckdb::make_uniq<duckdb::ColumnDataCollection>(context, types);
    std::mutex appending;
    run.finish([&](Worker, const Batch& batch) {
      const std::lock_guard turn(appending);
      for_each_copy(batch, 1, [&](duckdb::DataChunk& rows) { result->rows->Append(rows); });
    });
    result->rows->InitializeScan(result->read);
    return duckdb::unique_ptr<duckdb::GlobalTableFunctionState>(std::move(result));
  });
}

duckdb::TableFunction part_function() {
  const auto next = [](ClientContext&, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
    auto& result = input.global_state->Cast<PartRows>();
    result.rows->Scan(result.read, output);
  };
  const auto refuse = [](ClientContext&, duckdb::TableFunctionBindInput&, Types&,
                         duckdb::vector<duckdb::Identifier>&) -> duckdb::unique_ptr<FunctionData> {
    throw duckdb::BinderException("%s cannot be called", kPartFunction);
  };
  duckdb::TableFunction function(kPartFunction, Types{}, next, refuse, run_part);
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

class PartFinder {
 public:
  PartFinder(duckdb::Binder& binder, const store::Transaction& transaction)
      : binder_(binder), transaction_(transaction) {}

  bool reads_shards(const LogicalOperator& op) const {
    const store::ObjectPtr table = table_of(op);
    return (table && table->is_on_shards()) ||
           std::ranges::any_of(op.children, [&](const Owner& child) { return reads_shards(*child); });
  }

  void cut(Owner& op, Owner& root) {
    if (!reads_shards(*op)) return;
    // The order of a top-N's few rows is restored at the head.
    const bool is_top_n = op->type == LOGICAL_LIMIT && op->children[0]->type == LOGICAL_ORDER_BY &&
                          !op->children[0]->HasProjectionMap();
    if (!can_run_anywhere(*op, {}) || (has_order(*op) && !is_top_n)) {
      if (op->type == LOGICAL_FILTER) sink_portable_conditions(*op);
      for (Owner& child : op->children) cut(child, root);
      return;
    }
    if (!is_top_n) return replace(op, root);
    duckdb::vector<duckdb::BoundOrderByNode> orders;
    for (const auto& key : op->children[0]->Cast<duckdb::LogicalOrder>().orders) orders.push_back(key.Copy());
    auto order = duckdb::make_uniq<duckdb::LogicalOrder>(std::move(orders));
    order->AddChild(std::move(op));
    op = std::move(order);
    replace(op->children[0], root);
  }

 private:
  store::ObjectPtr table_of(const LogicalOperator& op) const {
    const auto id = op.type == LOGICAL_GET ? sql::scanned_table(op.Cast<duckdb::LogicalGet>()) : std::nullopt;
    return id ? transaction_.get(*id) : nullptr;
  }

  static bool has_order(const LogicalOperator& op) {
    const bool loses_order = op.type == LOGICAL_AGGREGATE_AND_GROUP_BY || op.type == LOGICAL_COMPARISON_JOIN;
    return op.type == LOGICAL_ORDER_BY ||
           (!loses_order &&
            std::ranges::any_of(op.children, [](const Owner& child) { return has_order(*child); }));
  }

  static bool has_portable_expressions(LogicalOperator& op) {
    bool is_so = !plan::volatile_function_in(op);
    duckdb::LogicalOperatorVisitor::EnumerateExpressions(op, [&](plan::Expr* expression) {
      // Without bounds, that aggregate takes them from DuckDB's statistics.
      is_so &=
          !(*expression)->HasParameter() && (*expression)->GetReturnType().id() != duckdb::LogicalTypeId::BIT;
    });
    return is_so;
  }

  /// Gives those of a filter's conditions that any member can test a filter of their own below it.
  static void sink_portable_conditions(LogicalOperator& filter) {
    auto below = duckdb::make_uniq<duckdb::LogicalFilter>();
    duckdb::vector<plan::Expr> staying;
    for (plan::Expr& condition : filter.expressions) {
      duckdb::LogicalFilter alone(condition->Copy());
      (has_portable_expressions(alone) ? below->expressions : staying).push_back(condition->Copy());
    }
    if (below->expressions.empty() || staying.empty()) return;
    filter.expressions = std::move(staying);
    below->AddChild(std::move(filter.children[0]));
    filter.children[0] = std::move(below);
  }

  bool can_run_anywhere(LogicalOperator& op, std::vector<duckdb::TableIndex> ctes) const {
    switch (op.type) {
      case LOGICAL_GET:
        if (const store::ObjectPtr table = table_of(op))
          return table->kind().keeps_rows() && !table->contents.timeline.has_dropped_rows;
        if (!plan::is_pure_table_function(op.Cast<duckdb::LogicalGet>())) return false;
        if (op.children.empty()) return true;
        break;
      case LOGICAL_CHUNK_GET:
        return op.Cast<duckdb::LogicalColumnDataGet>().collection->Count() <= kMostRowsSent;
      case LOGICAL_CTE_REF:
        return std::ranges::count(ctes, op.Cast<duckdb::LogicalCTERef>().cte_index) > 0;
      case LOGICAL_MATERIALIZED_CTE:
        ctes.push_back(op.Cast<duckdb::LogicalCTE>().table_index);
        break;
      case LOGICAL_DUMMY_SCAN:
      case LOGICAL_EMPTY_RESULT:
      case LOGICAL_EXPRESSION_GET:
      case LOGICAL_FILTER:
      case LOGICAL_PROJECTION:
      case LOGICAL_ORDER_BY:
      case LOGICAL_LIMIT:
      case LOGICAL_UNNEST:
      case LOGICAL_CROSS_PRODUCT:
      case LOGICAL_COMPARISON_JOIN:
      case LOGICAL_ANY_JOIN:
      case LOGICAL_ASOF_JOIN:
      case LOGICAL_AGGREGATE_AND_GROUP_BY:
      case LOGICAL_DISTINCT:
      case LOGICAL_UNION:
      case LOGICAL_INTERSECT:
      case LOGICAL_EXCEPT:
      case LOGICAL_WINDOW:
        break;
      default:
        return false;
    }
    return !plan::why_recomputed(op) && has_portable_expressions(op) &&
           std::ranges::all_of(op.children,
                               [&](const Owner& child) { return can_run_anywhere(*child, ctes); });
  }

  /// Adds each shard that may have a row which the operator wants.
  void add_shards(const LogicalOperator& op, std::set<std::size_t>& shards) const {
    constexpr double kMostKeys = 1000;
    for (const Owner& child : op.children) add_shards(*child, shards);
    const store::ObjectPtr table = table_of(op);
    if (!table || !table->is_on_shards()) return;
    const auto& restrictions = op.Cast<duckdb::LogicalGet>().bind_data->Cast<sql::ScanData>().restrictions;
    const std::vector<std::size_t> key = store::shard_key_of(*table);
    std::vector<const std::vector<duckdb::Value>*> parts;
    double keys = 1;
    for (const std::size_t column : key) {
      const auto named = std::ranges::find_if(restrictions, [&](const store::Restriction& restriction) {
        return restriction.column == column &&
               restriction.comparison == duckdb::ExpressionType::COMPARE_EQUAL &&
               restriction.parameters.empty();
      });
      if (named != restrictions.end())
        keys *= static_cast<double>(parts.emplace_back(&named->values)->size());
    }
    const std::size_t count = table->contents.shares.size();
    if (key.empty() || parts.size() < key.size() || keys > kMostKeys) {
      for (std::size_t shard = 0; shard < count; ++shard) shards.insert(shard);
      return;
    }
    for (const std::uint32_t hash : store::hash_combinations(parts))
      shards.insert(store::shard_of(hash, count));
  }

  void replace(Owner& op, Owner& root) {
    op->ResolveOperatorTypes();
    std::set<std::size_t> shards;
    add_shards(*op, shards);
    auto part = duckdb::make_uniq<Part>();
    part->plan = plan::save_plan(binder_.context, *op);
    part->sole = shards.size() == 1 ? *shards.begin() + 1 : 0;
    part->rows = op->EstimateCardinality(binder_.context);

    const duckdb::TableIndex index = binder_.GenerateTableIndex();
    duckdb::ColumnBindingReplacer replacer;
    duckdb::vector<duckdb::Identifier> names;
    for (const duckdb::ColumnBinding& binding : op->GetColumnBindings()) {
      replacer.replacement_bindings.emplace_back(
          binding, duckdb::ColumnBinding(index, duckdb::ProjectionIndex(names.size())));
      names.emplace_back("column" + std::to_string(names.size()));
    }
    auto get = duckdb::make_uniq<duckdb::LogicalGet>(index, duckdb::BoundTableFunction(part_function()),
                                                     std::move(part), op->types, names);
    for (std::size_t column = 0; column < names.size(); ++column) get->AddColumnId(column);
    op = std::move(get);
    replacer.VisitOperator(*root);
  }

  duckdb::Binder& binder_;
  const store::Transaction& transaction_;
};

void cut_query(duckdb::OptimizerExtensionInput& input, Owner& root) {
  const sql::Session* session = sql::Session::showing(input.context);
  if (session == nullptr || !session->transaction().member().is_head()) return;
  store::Transaction& transaction = session->transaction();
  PartFinder finder(input.optimizer.binder, transaction);
  if (!finder.reads_shards(*root)) return;
  sql::called_by_duckdb([&] { store::tell_shards(transaction); });
  plan::prepare_plan(input.optimizer.binder, root);
  finder.cut(root, root);
  root->ResolveOperatorTypes();
}

}  // namespace

void register_cut_queries(duckdb::DatabaseInstance& duckdb) {
  duckdb::ExtensionLoader(duckdb, "deltaic").RegisterFunction(part_function());
  duckdb::OptimizerExtension cutter;
  cutter.pre_optimize_function = cut_query;
  duckdb::OptimizerExtension::Register(duckdb.config, std::move(cutter));
}

}  // namespace deltaic::shards
