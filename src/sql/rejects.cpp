#include "sql/rejects.hpp"

#include "sql/binding.hpp"
#include "sql/catalog.hpp"
#include "sql/definitions.hpp"
#include "sql/errors.hpp"
#include "sql/side_tables.hpp"
#include "sql/statement.hpp"
#include "store/rows/scan.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::sql {
namespace {

store::Definition rejects_definition(store::ObjectId owner) {
  using duckdb::LogicalType;
  return {.name = side_table_name(SideTable::kRejects, owner),
          .columns = {{"reason", LogicalType::VARCHAR},
                      {"position", LogicalType::VARCHAR},
                      {"record", LogicalType::JSON()},
                      {"_version", LogicalType::BIGINT}}};
}

struct RejectsData final : duckdb::TableFunctionData {
  bool SupportStatementCache() const override { return false; }

  store::ObjectId owner = 0;
};

struct RejectsState final : duckdb::GlobalTableFunctionState {
  duckdb::unique_ptr<duckdb::ColumnDataCollection> rows;
  duckdb::ColumnDataScanState scan;
};

duckdb::unique_ptr<duckdb::FunctionData> bind_rejects(duckdb::ClientContext& context,
                                                      duckdb::TableFunctionBindInput& input, Types& types,
                                                      duckdb::vector<duckdb::Identifier>& names) {
  return called_by_duckdb([&] {
    auto data = duckdb::make_uniq<RejectsData>();
    data->owner = require_rows(transaction_of(context), parse_name(input.inputs[0].ToString()))->id;
    if (BindingScope* scope = BindingScope::of(context)) scope->note(data->owner);
    const auto table = rejects_definition(data->owner);
    types = table.types();
    for (const store::Column& column : table.columns) names.emplace_back(column.name);
    return data;
  });
}

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> begin_rejects(duckdb::ClientContext& context,
                                                                   duckdb::TableFunctionInitInput& input) {
  return called_by_duckdb([&] {
    const auto owner = input.bind_data->Cast<RejectsData>().owner;
    const store::Transaction& transaction = transaction_of(context);
    auto state = duckdb::make_uniq<RejectsState>();
    state->rows = duckdb::make_uniq<duckdb::ColumnDataCollection>(context, rejects_definition(owner).types());
    if (const auto table = find_rejects_table(transaction, owner)) {
      store::Scan scan(transaction, *table, store::all_columns(*table));
      scan.add_current_rows();
      scan.read_in_order([&](duckdb::DataChunk& rows) { state->rows->Append(rows); });
    }
    state->rows->InitializeScan(state->scan);
    return state;
  });
}

void next_rejects(duckdb::ClientContext& /*context*/, duckdb::TableFunctionInput& input,
                  duckdb::DataChunk& output) {
  auto& state = input.global_state->Cast<RejectsState>();
  state.rows->Scan(state.scan, output);
}

}  // namespace

store::ObjectPtr find_rejects_table(const store::Transaction& transaction, store::ObjectId owner) {
  return transaction.find(rejects_definition(owner).name);
}

store::ObjectPtr owner_of_rejects(const store::Transaction& transaction, const store::Object& table) {
  const store::Name& name = table.definition->name;
  const std::string prefix = side_table_prefix(SideTable::kRejects);
  if (table.category() != store::Category::kTable || !name.schema.empty() || !name.name.starts_with(prefix))
    return nullptr;
  return transaction.find(std::stoull(name.name.substr(prefix.size())));
}

void hand_over_rejects(store::Transaction& transaction, store::ObjectId from, store::ObjectId to) {
  if (const auto table = find_rejects_table(transaction, from))
    transaction.edit_definition(
        table->id, [&](store::Definition& rejects) { rejects.name = rejects_definition(to).name; });
}

store::ObjectId make_rejects_table(store::Transaction& transaction, store::ObjectId owner) {
  const auto table = find_rejects_table(transaction, owner);
  return table ? table->id : transaction.create(rejects_definition(owner));
}

void register_rejects(duckdb::ExtensionLoader& loader) {
  loader.RegisterFunction(duckdb::TableFunction("rejects", Types{duckdb::LogicalType::VARCHAR}, next_rejects,
                                                bind_rejects, begin_rejects));
}

}  // namespace deltaic::sql
