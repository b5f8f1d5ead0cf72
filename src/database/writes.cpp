#include "database/writes.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "base/limits.hpp"
#include "database/column_match.hpp"
#include "database/first_types.hpp"
#include "database/result_builder.hpp"
#include "database/step_inputs.hpp"
#include "sql/alter.hpp"
#include "sql/arrow_input.hpp"
#include "sql/catalog.hpp"
#include "sql/definitions.hpp"
#include "sql/row_rules.hpp"
#include "sql/table_expressions.hpp"
#include "store/rows/row_writer.hpp"
#include "views/readers.hpp"

namespace deltaic::database {
namespace {

using store::ObjectId;

constexpr const char* kWeightColumn = "_weight";

std::vector<std::size_t> key_columns(const store::Definition& table, const std::vector<std::string>& key) {
  std::vector<std::size_t> columns;
  for (const std::string& name : key) {
    const auto column = table.find_column(name);
    if (!column) throw InputError(table.name.to_string() + ": there is no column " + name + " for the key");
    if (std::ranges::count(columns, *column) > 0)
      throw InputError(table.name.to_string() + ": the key names " + name + " twice");
    columns.push_back(*column);
  }
  return columns;
}

ObjectId create_table(store::Transaction& transaction, const WriteRequest& request,
                      const std::vector<InputColumn>& input) {
  store::Definition table{.name = request.table, .key_is_checked = request.key_is_checked};
  for (const InputColumn& column : input) table.columns.push_back(new_column(column));
  if (table.columns.empty()) throw InputError(request.table.to_string() + ": the rows have no columns");
  table.primary_key = key_columns(table, request.key);
  for (const std::size_t column : table.primary_key) table.columns[column].not_null = request.key_is_checked;
  return transaction.create(std::move(table));
}

void check_key(const store::Definition& table, const WriteRequest& request) {
  const std::string name = table.name.to_string();
  if (!request.key.empty() &&
      !std::ranges::is_permutation(key_columns(table, request.key), table.primary_key)) {
    std::string key;
    for (const std::size_t column : table.primary_key)
      key += (key.empty() ? "" : ", ") + table.columns[column].name;
    throw ConflictError(name + (key.empty() ? " has no key" : " has the key (" + key + ")") +
                        ", and a write cannot change that");
  }
  if (request.kind == WriteKind::kMerge && !table.has_reliable_key()) {
    throw ConflictError("merge_table needs a key that is checked, and " + name +
                        " has none; give pk, or use write_table");
  }
}

/// The table that a write goes to, made or extended to fit its input.
ObjectId prepare_table(store::Transaction& transaction, const WriteRequest& request,
                       const std::vector<InputColumn>& input) {
  const store::ObjectPtr existing = transaction.find(request.table);
  if (existing) sql::expect_kind(*existing, store::Category::kTable);
  const ObjectId id = existing ? existing->id : create_table(transaction, request, input);
  if (existing) extend_table(transaction, *existing, input);
  check_key(*transaction.get(id)->definition, request);
  set_retention(transaction, id, request.retention);
  return id;
}

/// Takes the column of weights out of a Z-set's columns.
std::size_t take_weight_column(const store::Name& table, std::vector<InputColumn>& input) {
  const auto found = std::ranges::find(input, kWeightColumn, &InputColumn::name);
  if (found == input.end() || !found->type.IsIntegral()) {
    throw InputError(table.to_string() + ": a Z-set needs a column of integers named " + kWeightColumn);
  }
  const std::size_t column = found->position;
  input.erase(found);
  return column;
}

const Weight* read_weights(const store::Name& table, duckdb::Vector& column, duckdb::Vector& weights) {
  if (duckdb::VectorOperations::HasNull(column))
    throw InputError(table.to_string() + ": " + kWeightColumn + " cannot be NULL");
  duckdb::VectorOperations::DefaultCast(column, weights, column.size());
  weights.Flatten();
  const std::span values(duckdb::FlatVector::GetData<Weight>(weights), column.size());
  for (const Weight weight : values) {
    if (weight >= -limits::kWeight && weight <= limits::kWeight) continue;
    throw InputError(table.to_string() + ": a " + kWeightColumn + " of " + std::to_string(weight) +
                     " is past the limit of " + std::to_string(limits::kWeight) + " copies of a row");
  }
  return values.data();
}

/// The values that have been generated from a column would change with its type.
void check_generated_inputs(duckdb::ClientContext& context, const store::Definition& before,
                            const store::Definition& after) {
  for (std::size_t i = 0; i < before.columns.size(); ++i) {
    if (before.columns[i].type == after.columns[i].type) continue;
    if (const store::Column* generated = sql::generated_from(context, before, i)) {
      throw InputError(before.name.to_string() + ": " + before.columns[i].name + " must stay " +
                       before.columns[i].type.ToString() + ", as " + generated->name +
                       " is generated from it; cast the rows first");
    }
  }
}

bool write(duckdb::ClientContext& context, store::Transaction& transaction, const WriteRequest& request,
           Rows rows) {
  sql::ArrowReader reader(context, std::move(rows));
  std::vector<InputColumn> input = input_columns(reader.names(), reader.types());
  std::optional<std::size_t> weight_column;
  if (request.kind == WriteKind::kZset) weight_column = take_weight_column(request.table, input);
  const store::ObjectPtr old = transaction.find(request.table);
  const store::ObjectPtr table = transaction.get(prepare_table(transaction, request, input));
  if (old) check_generated_inputs(context, *old->definition, *table->definition);
  StepInputs::note_write(context, table->id);
  ColumnMatch match(*table->definition, input);
  std::optional<sql::RowRules> rules;
  if (sql::RowRules::has_any(*table->definition))
    context.RunFunctionInTransaction([&] { rules.emplace(context, *table); });
  const auto read_all = [&](const auto& consume) {
    while (duckdb::DataChunk* given = reader.next()) {
      transaction.check_interrupt();
      duckdb::DataChunk& matched = match.apply(*given);
      if (rules) {
        rules->apply(matched);
        match.check_generated(*given);
      }
      consume(*given, matched);
    }
  };

  if (request.kind == WriteKind::kAppend || (!weight_column && table->contents.rows == 0)) {
    store::RowWriter writer(transaction, table->id);
    read_all([&](duckdb::DataChunk& /*given*/, duckdb::DataChunk& matched) { writer.insert(0, matched); });
    using Repeats = store::RowWriter::Repeats;
    return writer.finish(request.kind == WriteKind::kAppend ? Repeats::kSkip : Repeats::kConflict).changed();
  }
  using Mode = store::TableWriter::Mode;
  store::TableWriter writer(transaction, table->id, weight_column ? Mode::kChange : Mode::kReplace, false);
  read_all([&](duckdb::DataChunk& given, duckdb::DataChunk& matched) {
    duckdb::Vector weights(duckdb::LogicalType::BIGINT);
    writer.apply(0, {matched, weight_column ? read_weights(request.table, given.data[*weight_column], weights)
                                            : insert_weights()});
  });
  return writer.finish().changed();
}

}  // namespace

bool write_rows(Connection& connection, const WriteRequest& request, Rows rows) {
  bool changed = false;
  const bool shares_sync = connection.storage().journal().is_writer();
  connection.run(shares_sync ? Connection::Intent::kWritesRows : Connection::Intent::kWrites,
                 [&](store::Transaction& transaction) {
                   transaction.prepare_to_write();
                   changed = write(connection.context(), transaction, request, std::move(rows));
                 });
  return changed;
}

Result sync_table(Connection& connection, const sql::Sync& statement) {
  std::optional<Result> result;
  connection.run(Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const store::ObjectPtr table = sql::require(transaction, statement.table);
    sql::expect_kind(*table, store::Category::kTable);
    duckdb::Connection& user = connection.session().user();
    const views::QueryShape shape = views::bind_query(user, statement.query);
    std::vector<store::Column> columns = table->definition->columns;
    for (const InputColumn& column : input_columns(shape.names, shape.types)) {
      if (!table->definition->find_column(column.name)) columns.push_back(new_column(column));
    }
    const std::vector<std::size_t> written = table->definition->written_columns();
    std::vector<InputColumn> input = input_columns(shape.names, shape.types);
    // Generated columns are computed anew.
    std::string generated;
    for (const InputColumn& column : input) {
      if (const auto number = table->definition->find_column(column.name);
          number && columns[*number].is_generated())
        generated += (generated.empty() ? "" : ", ") + sql_identifier(column.name);
    }
    const bool by_name = std::ranges::all_of(written, [&](std::size_t column) {
      return std::ranges::any_of(input, [&](const InputColumn& given) {
        return table->definition->find_column(given.name) == column;
      });
    });
    const std::string select = by_name && !generated.empty() ? "SELECT * EXCLUDE (" + generated + ") " : "";
    for (std::size_t i = 0; !by_name && i < input.size() && i < written.size(); ++i)
      input[i].name = columns[written[i]].name;
    if (by_name) transaction.set_columns(table->id, std::move(columns));
    take_first_types(transaction, table->id, input, true);

    sql::Session& session = connection.session();
    session.synced_table = table->id;
    const std::shared_ptr<void> syncing(nullptr, [&](void*) { session.synced_table = 0; });
    const auto done =
        sql::run(user, "INSERT INTO " + sql::qualified(table->definition->name) +
                           (by_name ? " BY NAME " : " ") + select + "FROM (" + statement.query + ")");
    result = ResultBuilder::of(connection.context(), *done);
  });
  return *result;
}

void set_retention(store::Transaction& transaction, ObjectId object, const Retention& retention) {
  std::vector<sql::Option> options;
  if (retention.versions) options.push_back({"retain_n", duckdb::Value::UBIGINT(*retention.versions)});
  if (retention.time) options.push_back({"retain_t", duckdb::Value::INTERVAL(0, 0, retention.time->count())});
  if (!options.empty()) sql::set_options(transaction, *transaction.get(object), options);
}

}  // namespace deltaic::database
