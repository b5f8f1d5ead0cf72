#include "sql/writer.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::sql {
namespace {

using duckdb::DataChunk;
using duckdb::MergeActionCondition;
using duckdb::MergeActionType;

/// Narrows a chunk to the rows that pass a test.
template <class Test>
void keep_rows(DataChunk& rows, Test test) {
  duckdb::SelectionVector kept(rows.size());
  std::size_t count = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (test(i)) kept.set_index(count++, i);
  }
  if (count < rows.size()) rows.Slice(kept, count);
}

/// Makes `view` refer to some of the columns of `rows`.
void refer_to(DataChunk& view, const DataChunk& rows, std::size_t first, std::size_t count) {
  for (std::size_t i = first; i < first + count; ++i) view.data.push_back(duckdb::Vector::Ref(rows.data[i]));
  view.SetChildCardinality(rows.size());
}

}  // namespace

Writer::Writer(duckdb::ClientContext& context, store::Transaction& transaction, const WritePlan& plan,
               duckdb::ColumnDataCollection* returned)
    : context_(context),
      transaction_(transaction),
      plan_(plan),
      table_(plan.create ? begin_table(transaction, *plan.create, plan.or_replace) : NewTable{plan.table}),
      object_(transaction.get(table_.id)),
      returned_(returned) {
  if (!plan.is_sync) {
    rows_.emplace(transaction, table_.id);
    return;
  }
  using Mode = store::TableWriter::Mode;
  state_.emplace(transaction, table_.id, object_->contents.rows == 0 ? Mode::kInsert : Mode::kReplace, false);
}

std::uint64_t Writer::finish() {
  if (state_) {
    const store::WriteCounts counts = state_->finish();
    return counts.inserted + counts.deleted;
  }
  rows_->finish();
  finish_table(transaction_, table_);
  return affected_;
}

Writer::Lane::Lane(Writer& writer)
    : writer_(writer),
      plan_(writer.plan_),
      table_(*writer.object_->definition),
      rules_(writer.context_, *writer.object_),
      returning_(writer.context_, plan_.returned) {
  for (const WriteAction& action : plan_.actions)
    values_.push_back(std::make_unique<Evaluator>(writer.context_, action.values));
}

void Writer::Lane::pass(std::uint64_t next_turn, std::uint64_t earliest_turn) {
  if (!writer_.rows_) return;
  writer_.rows_->pieces().pass(buffer_ ? *buffer_ : buffer_.emplace(), next_turn, earliest_turn);
}

void Writer::Lane::write(DataChunk& input) {
  std::vector<bool> taken(input.size());
  for (std::size_t i = 0; i < plan_.actions.size(); ++i) {
    DataChunk rows;
    refer_to(rows, input, 0, input.ColumnCount());
    if (plan_.actions[i].match) take_rows(plan_.actions[i], rows, taken);
    if (rows.size() > 0) act(plan_.actions[i], *values_[i], rows);
  }
}

void Writer::Lane::take_rows(const WriteAction& action, DataChunk& rows, std::vector<bool>& taken) const {
  const auto stored = rows.data[plan_.stored_row].Validity();
  const auto source = rows.data[plan_.source_marker.value_or(0)].Validity();
  duckdb::SelectionVector chosen(rows.size());
  std::size_t count = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    auto match = stored.IsValid(i) ? MergeActionCondition::WHEN_MATCHED
                                   : MergeActionCondition::WHEN_NOT_MATCHED_BY_TARGET;
    if (plan_.source_marker && !source.IsValid(i)) match = MergeActionCondition::WHEN_NOT_MATCHED_BY_SOURCE;
    if (!taken[i] && match == action.match) chosen.set_index(count++, i);
  }
  rows.Slice(chosen, count);
  if (!action.condition || count == 0) {
    for (std::size_t i = 0; i < count; ++i) taken[chosen.get_index(i)] = true;
    return;
  }
  duckdb::SelectionVector passed(count);
  count = duckdb::ExpressionExecutor(writer_.context_, *action.condition).SelectExpression(rows, passed);
  for (std::size_t i = 0; i < count; ++i) taken[chosen.get_index(passed.get_index(i))] = true;
  rows.Slice(passed, count);
}

void Writer::Lane::act(const WriteAction& action, Evaluator& values, DataChunk& rows) {
  if (action.type == MergeActionType::MERGE_DO_NOTHING) return;
  if (action.type == MergeActionType::MERGE_INSERT) return insert(values(rows));
  if (action.type == MergeActionType::MERGE_ERROR) {
    const std::string message = action.values.empty() ? "" : ": " + values(rows).GetValue(0, 0).ToString();
    throw ConflictError(table_.name.to_string() + ": a row met an ERROR action of the MERGE" + message);
  }

  std::vector<store::RowId> ids;
  {
    // A join may give a stored row several times. As in DuckDB, the first counts.
    const auto given = rows.data[plan_.stored_row].Values<store::RowId>();
    const std::lock_guard lock(writer_.mutex_);
    keep_rows(rows, [&](std::size_t i) {
      const bool is_first = writer_.touched_.insert(given[i].GetValue());
      if (is_first) ids.push_back(given[i].GetValue());
      return is_first;
    });
  }
  if (ids.empty()) return;
  writer_.affected_ += ids.size();
  if (action.type == MergeActionType::MERGE_UPDATE) {
    update(action, ids, values(rows));
  } else if (writer_.returned_ != nullptr) {
    report(fetch(ids), "DELETE");
  }
  writer_.rows_.value().erase(ids);
}

void Writer::Lane::insert(const DataChunk& values) {
  DataChunk rows;
  auto value = values.data.begin();
  for (const store::Column& column : table_.columns) {
    rows.data.push_back(column.is_generated()
                            ? duckdb::Vector(duckdb::Value(column.type), duckdb::count_t(values.size()))
                            : duckdb::Vector::Ref(*value++));
  }
  rows.SetChildCardinality(values.size());
  rules_.apply(rows);
  writer_.affected_ += rows.size();
  report(rows, "INSERT");
  save(rows);
}

/// Leaves the ids of the rows that do change.
void Writer::Lane::update(const WriteAction& action, std::vector<store::RowId>& ids,
                          const DataChunk& values) {
  const DataChunk& old_rows = fetch(ids);
  DataChunk new_rows;
  refer_to(new_rows, old_rows, 0, table_.columns.size());
  std::vector<Field> fields;
  for (const std::size_t column : action.columns) {
    new_rows.data[column].Reference(values.data[fields.size()]);
    fields.push_back(Field::exact(column));
  }
  rules_.apply(new_rows);
  report(new_rows, "UPDATE");

  RowEncoder before(fields);
  RowEncoder after(fields);
  before.encode(old_rows);
  after.encode(new_rows);
  std::size_t changed = 0;
  keep_rows(new_rows, [&](std::size_t i) {
    const bool differs = before.row(i) != after.row(i);
    if (differs) ids[changed++] = ids[i];
    return differs;
  });
  ids.resize(changed);
  save(new_rows);
}

void Writer::Lane::save(DataChunk& rows) {
  if (writer_.rows_) return buffer_ ? writer_.rows_->insert(*buffer_, rows) : writer_.rows_->insert(0, rows);
  const std::lock_guard lock(writer_.mutex_);
  writer_.state_.value().apply(0, {rows, insert_weights()});
}

DataChunk& Writer::Lane::fetch(std::span<const store::RowId> ids) {
  if (const store::Transaction& transaction = writer_.transaction_; writer_.object_->is_on_shards())
    return *(fetched_ = transaction.storage().shards->fetch(transaction, *writer_.object_, ids));
  if (!stored_) {
    std::vector<std::size_t> columns = store::all_columns(*writer_.object_);
    columns.push_back(store::kRowIdColumn);
    stored_.emplace(*writer_.object_, std::move(columns));
  }
  return stored_->fetch(ids);
}

void Writer::Lane::report(DataChunk& rows, const char* action) {
  if (writer_.returned_ == nullptr) return;
  DataChunk described;
  refer_to(described, rows, 0, rows.ColumnCount());
  const duckdb::count_t count(rows.size());
  if (rows.ColumnCount() == table_.columns.size())
    described.data.emplace_back(duckdb::Value(duckdb::LogicalType::BIGINT), count);
  described.data.emplace_back(duckdb::Value(action), count);
  writer_.returned_->Append(returning_(described));
}

}  // namespace deltaic::sql
