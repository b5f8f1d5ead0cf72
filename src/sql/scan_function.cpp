#include "sql/scan_function.hpp"

#include <duckdb/common/serializer/deserializer.hpp>
#include <duckdb/common/serializer/serializer.hpp>
#include <duckdb/execution/partition_info.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/storage/statistics/node_statistics.hpp>

#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include "sql/binding.hpp"
#include "sql/catalog.hpp"
#include "sql/errors.hpp"
#include "sql/table_expressions.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::sql {
namespace {

using duckdb::ClientContext;
using duckdb::FunctionData;

struct SharedState final : duckdb::GlobalTableFunctionState {
  SharedState(store::Transaction& transaction, const store::ObjectPtr& object,
              const std::vector<std::size_t>& columns, const ScanData& data)
      : scan(transaction, object, columns, data.restrictions) {}

  duckdb::idx_t MaxThreads() const override { return threads; }

  store::Scan scan;
  std::size_t threads = 1;
  std::mutex joining;
  bool has_joined_rows = false;
  std::atomic<std::size_t> next_part = 0;
};

struct ThreadState final : duckdb::LocalTableFunctionState {
  std::size_t part = 0;
  std::unique_ptr<store::RowReader> reader;
};

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> begin_scan(ClientContext& context,
                                                                duckdb::TableFunctionInitInput& input) {
  return called_by_duckdb([&]() -> duckdb::unique_ptr<duckdb::GlobalTableFunctionState> {
    const auto& data = input.bind_data->Cast<ScanData>();
    store::Transaction& transaction = transaction_of(context);
    const store::ObjectPtr object = transaction.get(data.table->id());
    std::vector<std::size_t> columns;
    for (const duckdb::column_t column : input.column_ids)
      columns.push_back(StoreTable::stored_column(column));
    // Such a scan would give other ids than a write needs.
    if (object->is_on_shards() && !data.version)
      throw QueryError(object->name() +
                       " is split over shards, and cannot be read with the optimizer turned off");
    auto state = duckdb::make_uniq<SharedState>(transaction, object, columns, data);
    if (data.version) {
      store::add_rows_at(state->scan, transaction, *object, *data.version);
    } else if (data.joined_keys.empty()) {
      state->scan.add_current_rows();
    }
    const std::size_t parts =
        data.joined_keys.empty() ? state->scan.parts() : object->contents.segments.size();
    state->threads =
        std::max<std::size_t>(1, std::min<std::size_t>(parts, object->contents.rows / kRowsWorthAThread));
    return state;
  });
}

duckdb::unique_ptr<duckdb::LocalTableFunctionState> begin_thread(
    duckdb::ExecutionContext& /*context*/, duckdb::TableFunctionInitInput& /*input*/,
    duckdb::GlobalTableFunctionState* /*shared*/) {
  return duckdb::make_uniq<ThreadState>();
}

/// The other side of the join is complete only once rows are asked for.
void add_joined_rows(store::Scan& scan, std::vector<std::shared_ptr<JoinedKeys>> joins) {
  if (scan.add_rows_by_key()) return;
  std::ranges::sort(joins, {}, [](const auto& joined) { return joined->hashes.size(); });
  for (const auto& joined : joins) {
    const store::RowIndex* index =
        joined->too_many ? nullptr : store::find_index(scan.object(), joined->index);
    if (index != nullptr && scan.add_rows_with_hashes(*index, joined->hashes)) return;
  }
  scan.add_current_rows();
}

void next_rows(ClientContext& /*context*/, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
  auto& shared = input.global_state->Cast<SharedState>();
  auto& thread = input.local_state->Cast<ThreadState>();
  called_by_duckdb([&] {
    if (const auto& joins = input.bind_data->Cast<ScanData>().joined_keys; !joins.empty() && !thread.reader) {
      const std::lock_guard lock(shared.joining);
      if (!std::exchange(shared.has_joined_rows, true)) add_joined_rows(shared.scan, joins);
    }
    duckdb::DataChunk* rows = thread.reader ? thread.reader->next() : nullptr;
    while (rows == nullptr) {
      const std::size_t part = shared.next_part++;
      if (part >= shared.scan.parts()) return;
      thread.part = part;
      thread.reader = shared.scan.open(part);
      rows = thread.reader->next();
    }
    output.Reference(*rows);
  });
}

duckdb::OperatorPartitionData batch_index(ClientContext& /*context*/,
                                          duckdb::TableFunctionGetPartitionInput& input) {
  return duckdb::OperatorPartitionData(input.local_state->Cast<ThreadState>().part);
}

/// DuckDB takes the types from the parameters in a scan's filters, to have the statement bound again with
/// constants. Our restrictions need none.
void restore_parameters(duckdb::unique_ptr<duckdb::Expression>& filter) {
  duckdb::ExpressionIterator::VisitExpressionMutable<duckdb::BoundParameterExpression>(
      filter, [](duckdb::BoundParameterExpression& parameter, duckdb::unique_ptr<duckdb::Expression>&) {
        duckdb::BoundParameterData& data = *parameter.ParameterData();
        parameter.SetReturnType(data.return_type = data.GetValue().type());
      });
}

/// Has an expression refer to columns by their places in a list. False if it reads any other.
bool refer_to_places(duckdb::unique_ptr<duckdb::Expression>& expression, const store::ColumnOf& column_of,
                     std::span<const std::size_t> columns) {
  bool is_listed = true;
  if (const auto column = column_of(*expression)) {
    const auto place = std::ranges::find(columns, *column);
    expression = duckdb::make_uniq<duckdb::BoundReferenceExpression>(expression->GetReturnType(),
                                                                     place - columns.begin());
    return place != columns.end();
  }
  duckdb::ExpressionIterator::EnumerateChildren(*expression,
                                                [&](duckdb::unique_ptr<duckdb::Expression>& child) {
                                                  is_listed &= refer_to_places(child, column_of, columns);
                                                });
  return is_listed;
}

void note_filters(ClientContext& context, duckdb::LogicalGet& get, FunctionData* data,
                  duckdb::vector<duckdb::unique_ptr<duckdb::Expression>>& filters) {
  const auto column_of = [&](const duckdb::Expression& expression) -> std::optional<std::size_t> {
    if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_COLUMN_REF) return std::nullopt;
    const auto& reference = expression.Cast<duckdb::BoundColumnRefExpression>();
    if (reference.Depth() > 0 || reference.Binding().table_index != get.table_index) return std::nullopt;
    return StoreTable::stored_column(get.GetColumnIds()[reference.Binding().column_index].GetPrimaryIndex());
  };
  auto& scan = data->Cast<ScanData>();
  scan.restrictions.clear();
  for (auto& filter : filters) {
    restore_parameters(filter);
    add_restrictions(context, scan.table->definition(), *filter, column_of, scan.restrictions);
  }
  const store::Transaction& transaction = transaction_of(context);
  store::Scan by_key(transaction, transaction.get(scan.table->id()), {}, scan.restrictions);
  const bool is_known = !scan.version && called_by_duckdb([&] { return by_key.add_rows_by_key(); });
  scan.rows_by_key = is_known ? std::optional(1 + by_key.rows()) : std::nullopt;
}

duckdb::unique_ptr<duckdb::NodeStatistics> cardinality(ClientContext& context, const FunctionData* data) {
  const auto& scan = data->Cast<ScanData>();
  // An estimate only. With a maximum, DuckDB would plan for the rows that happen to be there.
  return duckdb::make_uniq<duckdb::NodeStatistics>(
      scan.rows_by_key.value_or(transaction_of(context).get(scan.table->id())->contents.rows));
}

duckdb::InsertionOrderPreservingMap<std::string> describe(duckdb::TableFunctionToStringInput& input) {
  const auto& data = input.bind_data->Cast<ScanData>();
  duckdb::InsertionOrderPreservingMap<std::string> lines;
  lines["Table"] = data.table->definition().name.to_string();
  if (data.version) lines["Version"] = std::to_string(*data.version);
  if (data.rows_by_key) lines["Keys"] = "from the condition";
  if (!data.rows_by_key && !data.joined_keys.empty()) lines["Keys"] = "from the join";
  return lines;
}

void serialize(duckdb::Serializer& out, duckdb::optional_ptr<FunctionData> data,
               const duckdb::BoundTableFunction& /*function*/) {
  const auto& scan = data->Cast<ScanData>();
  out.WriteProperty<std::uint64_t>(100, "object", scan.table->id());
  out.WriteProperty<std::uint64_t>(101, "columns", scan.table->GetColumns().LogicalColumnCount());
  out.WriteProperty<std::uint64_t>(102, "version_plus_one", scan.version ? *scan.version + 1 : 0);
}

duckdb::unique_ptr<FunctionData> deserialize(duckdb::Deserializer& in,
                                             duckdb::BoundTableFunction& /*function*/) {
  auto& context = in.Get<ClientContext&>();
  Session& session = Session::of(context);
  const store::ObjectPtr object = session.transaction().get(in.ReadProperty<std::uint64_t>(100, "object"));
  const auto entry = session.entry_for(context, *object, in.ReadProperty<std::uint64_t>(101, "columns"));
  auto data = duckdb::make_uniq<ScanData>(std::static_pointer_cast<StoreTable>(entry));
  if (const auto version = in.ReadProperty<std::uint64_t>(102, "version_plus_one"))
    data->version = version - 1;
  return data;
}

duckdb::unique_ptr<FunctionData> refuse_call(ClientContext& /*context*/,
                                             duckdb::TableFunctionBindInput& /*input*/, Types& /*types*/,
                                             duckdb::vector<duckdb::Identifier>& /*names*/) {
  throw duckdb::BinderException("%s cannot be called; name the table itself", kScanFunctionName);
}

}  // namespace

void add_restrictions(ClientContext& context, const store::Definition& table,
                      const duckdb::Expression& condition, const store::ColumnOf& column_of,
                      std::vector<store::Restriction>& restrictions) {
  const auto column_or_key_part = [&](const duckdb::Expression& operand) -> std::optional<std::size_t> {
    if (const auto column = column_of(operand); column || operand.IsScalar()) return column;
    for (const store::DeclaredIndex& index : table.indexes) {
      for (const std::string& sql : index.expressions) {
        auto own = operand.Copy();
        if (refer_to_places(own, column_of, index.columns) &&
            own->Equals(*bind_over(context, sql, table, index.columns)))
          return store::column_of_expression(sql);
      }
    }
    return std::nullopt;
  };
  store::add_restrictions(condition, column_or_key_part, restrictions);
}

bool ScanData::Equals(const FunctionData& other) const {
  const auto& scan = other.Cast<ScanData>();
  return table == scan.table && version == scan.version && restrictions.empty() && scan.restrictions.empty();
}

duckdb::TableFunction scan_function() {
  duckdb::TableFunction function(kScanFunctionName, Types{}, next_rows, refuse_call, begin_scan,
                                 begin_thread);
  function.projection_pushdown = true;
  function.pushdown_complex_filter = note_filters;
  function.cardinality = cardinality;
  function.get_partition_data = batch_index;
  function.to_string = describe;
  function.serialize = serialize;
  function.deserialize = deserialize;
  function.get_table_entry = [](duckdb::optional_ptr<const FunctionData> data) {
    return duckdb::optional_ptr<duckdb::TableCatalogEntry>(data->Cast<ScanData>().table.get());
  };
  function.get_virtual_columns = [](ClientContext& /*context*/, duckdb::optional_ptr<FunctionData> data) {
    return data->Cast<ScanData>().table->GetVirtualColumns();
  };
  return function;
}

std::optional<store::ObjectId> scanned_table(const duckdb::LogicalGet& get) {
  if (get.function.function != next_rows) return std::nullopt;
  const auto& data = get.bind_data->Cast<ScanData>();
  return data.version ? std::nullopt : std::optional(data.table->id());
}

bool add_scanned_tables(duckdb::LogicalOperator& plan, std::vector<store::ObjectId>& tables) {
  bool reads_only_those = true;
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_GET) {
    const auto table = scanned_table(plan.Cast<duckdb::LogicalGet>());
    if (table) tables.push_back(*table);
    reads_only_those = table.has_value();
  }
  for (const auto& child : plan.children) reads_only_those &= add_scanned_tables(*child, tables);
  return reads_only_those;
}

}  // namespace deltaic::sql
