#include "frames/chains/stored_results.hpp"

#include "database/result_data.hpp"
#include "sql/definitions.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/row_writer.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::frames::chains {
namespace {

using duckdb::LogicalType;

enum ResultColumn : std::uint8_t { kKeyColumn, kErrorColumn, kValueColumn };

void scan_results(const store::Transaction& transaction, store::ObjectId table,
                  const std::vector<std::size_t>& columns,
                  const std::function<void(duckdb::DataChunk&)>& consume) {
  store::Scan scan(transaction, *transaction.get(table), columns);
  scan.add_current_rows();
  scan.read_in_order(consume);
}

/// Appends a row. A value from before the type was widened is converted, or else becomes a failure.
void append_result(duckdb::DataChunk& rows, const duckdb::Value& key, duckdb::Value error,
                   duckdb::Value value) {
  const LogicalType& type = rows.data[kValueColumn].GetType();
  try {
    if (value.type() != type)
      value = Datum::of([&](CellVisitor& visitor) { database::visit_value(value, visitor); }).as(type);
  } catch (const Misfit& misfit) {
    error = std::string("its result cannot be stored beside the others: ") + misfit.what();
    value = duckdb::Value(type);
  }
  rows.data[kKeyColumn].Append(key);
  rows.data[kErrorColumn].Append(error);
  rows.data[kValueColumn].Append(value);
}

}  // namespace

StoredResults::StoredResults(Workspace& workspace, std::string stem, LogicalType type, bool is_declared,
                             bool reuse, std::string likeness)
    : workspace_(workspace),
      stem_(std::move(stem)),
      likeness_(std::move(likeness)),
      is_declared_(is_declared),
      type_(std::move(type)) {
  workspace.connection().run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    store::ObjectPtr newest;
    for (const store::ObjectPtr& object : workspace.find_all(transaction, stem_)) {
      if (object->category() == store::Category::kTable) newest = object;
    }
    if (newest)
      generation_ = std::stoull(newest->definition->name.name.substr(workspace.name(stem_).name.size()));
    if (newest && reuse) {
      id_ = newest->id;
      type_ = store::deserialize_type(newest->definition->plan_notes);
    } else {
      id_ = create(transaction);
      ++generation_;
    }
  });
  stored_type_ = type_;
}

std::string StoredResults::table() const {
  return sql::qualified(workspace_.name(stem_ + std::to_string(generation_)));
}

store::Name StoredResults::next_name() const {
  return workspace_.name(stem_ + std::to_string(generation_ + 1));
}

store::ObjectId StoredResults::create(store::Transaction& transaction) const {
  store::Definition table = own_table(
      next_name(),
      {{kKey, LogicalType::UHUGEINT, true}, {kError, LogicalType::VARCHAR}, {kValue, storable(type_)}});
  table.primary_key = {kKeyColumn};
  table.plan_notes = store::serialize_type(type_);
  if (!likeness_.empty()) table.comments[""] = likeness_;
  return transaction.create(std::move(table));
}

void StoredResults::add(duckdb::uhugeint_t key, Datum value) {
  LogicalType type = is_declared_ ? type_ : value.widen(type_);
  outcomes_.push_back({key, duckdb::Value(LogicalType::VARCHAR), value.as(storable(type))});
  type_ = std::move(type);
}

void StoredResults::add_failure(duckdb::uhugeint_t key, const std::string& reason) {
  const bool is_text = duckdb::Value::StringIsValid(reason);
  outcomes_.push_back(
      {key, is_text ? reason : duckdb::Value::BLOB_RAW(reason).ToString(), duckdb::Value(storable(type_))});
}

void StoredResults::write() {
  if (outcomes_.empty()) return;
  store::ObjectId table = id_;
  workspace_.connection().run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    if (!transaction.find(id_)) throw ConflictError(this->table() + " was dropped while its function ran");
    if (type_ != stored_type_) table = rewrite(transaction);
    insert(transaction, table, outcomes_);
  });
  if (std::exchange(id_, table) != table) ++generation_;
  stored_type_ = type_;
  outcomes_.clear();
}

void StoredResults::insert(store::Transaction& transaction, store::ObjectId table,
                           std::span<const Outcome> outcomes) const {
  store::RowWriter writer(transaction, table);
  for (std::size_t first = 0; first < outcomes.size(); first += kBatchRows) {
    const std::size_t count = std::min(kBatchRows, outcomes.size() - first);
    duckdb::DataChunk rows;
    rows.Initialize(workspace_.connection().context(), writer.object().definition->types());
    for (const Outcome& outcome : outcomes.subspan(first, count))
      append_result(rows, duckdb::Value::UHUGEINT(outcome.key), outcome.error, outcome.value);
    rows.SetChildCardinality(count);
    writer.insert(0, rows);
  }
  writer.finish();
}

store::ObjectId StoredResults::rewrite(store::Transaction& transaction) const {
  const store::ObjectId table = create(transaction);
  store::RowWriter writer(transaction, table);
  scan_results(transaction, id_, {kKeyColumn, kErrorColumn, kValueColumn}, [&](duckdb::DataChunk& old) {
    transaction.check_interrupt();
    duckdb::DataChunk rows;
    rows.Initialize(workspace_.connection().context(), writer.object().definition->types());
    for (std::size_t i = 0; i < old.size(); ++i)
      append_result(rows, old.GetValue(kKeyColumn, i), old.GetValue(kErrorColumn, i),
                    old.GetValue(kValueColumn, i));
    rows.SetChildCardinality(old.size());
    writer.insert(0, rows);
  });
  writer.finish();
  if (transaction.readers_of(id_).empty()) transaction.drop(id_);
  return table;
}

std::uint64_t count_failures(const store::Transaction& transaction, store::ObjectId table) {
  std::uint64_t count = 0;
  scan_results(transaction, table, {kErrorColumn}, [&](duckdb::DataChunk& rows) {
    rows.Flatten();
    count += duckdb::FlatVector::Validity(rows.data[0]).CountValid(rows.size());
  });
  return count;
}

}  // namespace deltaic::frames::chains
