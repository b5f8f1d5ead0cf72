#include "sql/table_functions.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "sql/binding.hpp"
#include "sql/catalog.hpp"
#include "sql/definitions.hpp"
#include "sql/errors.hpp"
#include "sql/rejects.hpp"
#include "sql/statement.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/event_time.hpp"
#include "store/upkeep/index_merger.hpp"

namespace deltaic::sql {
namespace {

using duckdb::ClientContext;
using duckdb::LogicalType;
using duckdb::Value;
using Names = duckdb::vector<duckdb::Identifier>;
using BindData = duckdb::unique_ptr<duckdb::FunctionData>;
using State = duckdb::unique_ptr<duckdb::GlobalTableFunctionState>;

struct ChangesData final : duckdb::TableFunctionData {
  bool SupportStatementCache() const override { return false; }

  store::ObjectId object = 0;
  std::optional<store::Version> since;
};

struct ChangesState final : duckdb::GlobalTableFunctionState {
  explicit ChangesState(store::SortedRows sorted) : rows(std::move(sorted)) {}

  store::SortedRows rows;
};

BindData bind_changes(ClientContext& context, duckdb::TableFunctionBindInput& input, Types& types,
                      Names& names) {
  return called_by_duckdb([&]() -> BindData {
    if (input.inputs[0].IsNull())
      throw QueryError("changes() takes the name of a table or materialized view");
    const store::ObjectPtr object =
        require_rows(transaction_of(context), parse_name(input.inputs[0].ToString()));
    if (BindingScope* scope = BindingScope::of(context)) scope->note(object->id);
    auto data = duckdb::make_uniq<ChangesData>();
    data->object = object->id;
    const auto since = input.named_parameters.find("since");
    if (since != input.named_parameters.end() && !since->second.IsNull()) {
      data->since = std::max<std::int64_t>(since->second.GetValue<std::int64_t>(), 0);
    }
    for (const store::Column& column : object->definition->columns) names.emplace_back(column.name);
    names.insert(names.end(), {"_weight", "_version"});
    duckdb::QueryResult::DeduplicateColumns(names);
    types = object->definition->types();
    types.insert(types.end(), {LogicalType::BIGINT, LogicalType::BIGINT});
    return data;
  });
}

State begin_changes(ClientContext& context, duckdb::TableFunctionInitInput& input) {
  return called_by_duckdb([&]() -> State {
    const auto& data = input.bind_data->Cast<ChangesData>();
    const store::Transaction& transaction = transaction_of(context);
    const store::ObjectPtr object = transaction.get(data.object);
    const store::Version since = data.since.value_or(object->contents.history_start_version);
    return duckdb::make_uniq<ChangesState>(store::changes_by_version(transaction, *object, since));
  });
}

void next_changes(ClientContext& /*context*/, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
  const auto batch = called_by_duckdb([&] { return input.global_state->Cast<ChangesState>().rows.next(); });
  if (!batch) return;
  const std::size_t columns = output.ColumnCount() - 2;
  for (std::size_t i = 0; i < columns; ++i) output.data[i].Reference(batch->rows.data[i + 1]);
  std::copy_n(batch->weights, batch->size(),
              duckdb::FlatVector::GetDataMutable<Weight>(output.data[columns]));
  output.data.back().Reference(batch->rows.data[0]);
  output.SetChildCardinality(batch->size());
}

Value number(std::uint64_t value) { return Value::BIGINT(static_cast<std::int64_t>(value)); }
Value text_or_null(const std::string& text) {
  return text.empty() ? Value(LogicalType::VARCHAR) : Value(text);
}

BindData bind_objects(ClientContext& /*context*/, duckdb::TableFunctionBindInput& /*input*/, Types& types,
                      Names& names) {
  names = {"name",  "kind",    "rows",       "version",       "stale",     "watermark",   "state_bytes",
           "error", "rejects", "rows_ahead", "history_bytes", "row_bytes", "index_bytes", "key"};
  types = {LogicalType::VARCHAR, LogicalType::VARCHAR,
           LogicalType::BIGINT,  LogicalType::BIGINT,
           LogicalType::BOOLEAN, LogicalType::TIMESTAMP,
           LogicalType::BIGINT,  LogicalType::VARCHAR,
           LogicalType::BIGINT,  LogicalType::BIGINT,
           LogicalType::BIGINT,  LogicalType::BIGINT,
           LogicalType::BIGINT,  LogicalType::LIST(LogicalType::VARCHAR)};
  return duckdb::make_uniq<duckdb::TableFunctionData>();
}

Value key_of(const store::Definition& object) {
  duckdb::vector<Value> names;
  for (const std::size_t column : object.primary_key.empty() ? object.implied_key : object.primary_key)
    names.emplace_back(object.columns[column].name);
  return names.empty() ? Value(LogicalType::LIST(LogicalType::VARCHAR))
                       : Value::LIST(LogicalType::VARCHAR, names);
}

State list_objects(ClientContext& context, duckdb::TableFunctionInitInput& /*input*/) {
  const store::Transaction& transaction = transaction_of(context);
  auto listing = duckdb::make_uniq<Listing>();
  for (const auto& [id, object] : transaction.objects()) {
    if (!is_listed(*object)) continue;
    const store::Footprint bytes(*object);
    const store::ObjectPtr rejects = find_rejects_table(transaction, id);
    listing->rows.push_back(
        {Value(object->name()), Value(object->kind().name()), number(object->contents.rows),
         number(std::max(object->version, object->created)), Value::BOOLEAN(transaction.is_stale(*object)),
         store::time_vector({&object->contents.timeline.watermark, 1}, LogicalType::TIMESTAMP).GetValue(0),
         number(bytes.state), text_or_null(object->progress.error),
         number(rejects ? rejects->contents.rows : 0), number(object->contents.timeline.rows_ahead),
         number(bytes.history), number(bytes.rows), number(bytes.indexes), key_of(*object->definition)});
  }
  return listing;
}

BindData bind_history(ClientContext& /*context*/, duckdb::TableFunctionBindInput& /*input*/, Types& types,
                      Names& names) {
  names = {"name", "strategy", "reason", "rows_in", "rows_out", "seconds", "version", "refreshed_at"};
  types = {LogicalType::VARCHAR, LogicalType::VARCHAR, LogicalType::VARCHAR, LogicalType::BIGINT,
           LogicalType::BIGINT,  LogicalType::DOUBLE,  LogicalType::BIGINT,  LogicalType::TIMESTAMP_TZ};
  return duckdb::make_uniq<duckdb::TableFunctionData>();
}

State list_history(ClientContext& context, duckdb::TableFunctionInitInput& /*input*/) {
  auto listing = duckdb::make_uniq<Listing>();
  store::Catalog* catalog = transaction_of(context).storage().catalog();
  if (catalog == nullptr) return listing;
  for (const store::RefreshEntry& entry : called_by_duckdb([&] { return catalog->refreshes(); })) {
    const duckdb::timestamp_tz_t time(static_cast<std::int64_t>(entry.microseconds_since_epoch));
    listing->rows.push_back({Value(entry.name), Value(entry.strategy), Value(entry.reason),
                             number(entry.rows_in), number(entry.rows_out), Value::DOUBLE(entry.seconds),
                             number(entry.version), Value::TIMESTAMPTZ(time)});
  }
  return listing;
}

}  // namespace

void next_listed(ClientContext& /*context*/, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
  auto& listing = input.global_state->Cast<Listing>();
  const std::size_t count = std::min(listing.rows.size() - listing.next, kBatchRows);
  for (std::size_t i = 0; i < count; ++i, ++listing.next) {
    for (std::size_t column = 0; column < output.ColumnCount(); ++column) {
      output.data[column].Append(listing.rows[listing.next][column]);
    }
  }
  output.SetChildCardinality(count);
}

void register_table_functions(duckdb::ExtensionLoader& loader) {
  duckdb::FunctionSignature signature;
  signature.AddParameter("name", LogicalType::VARCHAR)
      .AddKeywordOnly("since", LogicalType::BIGINT, Value(LogicalType::BIGINT));
  loader.RegisterFunction(
      duckdb::TableFunction("changes", signature, next_changes, bind_changes, begin_changes));
  loader.RegisterFunction(
      duckdb::TableFunction("deltaic_objects", Types{}, next_listed, bind_objects, list_objects));
  loader.RegisterFunction(
      duckdb::TableFunction("deltaic_history", Types{}, next_listed, bind_history, list_history));
}

}  // namespace deltaic::sql
