#include "sql/writer.hpp"

#include "deltaic/error.hpp"

namespace deltaic::sql {
namespace {

using duckdb::DataChunk;
using duckdb::MergeActionCondition;
using duckdb::MergeActionType;

Types types_of(const Expressions& expressions) {
  Types types;
  for (const auto& expression : expressions) types.push_back(expression->GetReturnType());
  return types;
}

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

Evaluator::Evaluator(duckdb::ClientContext& context, const Expressions& expressions)
    : executor_(context, expressions), types_(types_of(expressions)) {}

DataChunk& Evaluator::operator()(DataChunk& rows) {
  if ((room_ == 0 || rows.size() > room_) && !types_.empty()) {
    // A small write has one small batch.
    room_ = room_ == 0 && rows.size() > 0 ? rows.size() : kBatchRows;
    out_.Destroy();
    out_.Initialize(executor_.GetContext(), types_, room_);
  }
  out_.Reset();
  executor_.Execute(rows, out_);
  return out_;
}

Writer::Writer(duckdb::ClientContext& context, store::Transaction& transaction, const WritePlan& plan,
               duckdb::ColumnDataCollection* returned)
    : context_(context),
      transaction_(transaction),
      plan_(plan),
      table_(plan.create ? begin_table(transaction, *plan.create, plan.or_replace) : NewTable{plan.table}),
      object_(transaction.get(table_.id)),
      columns_(object_->definition->columns.size()),
      checks_(context, *object_),
      returned_(returned),
      returning_(context, plan.returned) {
  for (const WriteAction& action : plan.actions)
    values_.push_back(std::make_unique<Evaluator>(context, action.values));
  if (!plan.is_sync) {
    rows_.emplace(transaction, table_.id);
    return;
  }
  using Mode = store::TableWriter::Mode;
  state_.emplace(transaction, table_.id, object_->contents.rows == 0 ? Mode::kInsert : Mode::kReplace, false);
}

void Writer::write(DataChunk& input) {
  std::vector<bool> taken(input.size());
  for (std::size_t i = 0; i < plan_.actions.size(); ++i) {
    DataChunk rows;
    refer_to(rows, input, 0, input.ColumnCount());
    if (plan_.actions[i].match) take_rows(plan_.actions[i], rows, taken);
    if (rows.size() > 0) act(plan_.actions[i], *values_[i], rows);
  }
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

void Writer::take_rows(const WriteAction& action, DataChunk& rows, std::vector<bool>& taken) const {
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
  count = duckdb::ExpressionExecutor(context_, *action.condition).SelectExpression(rows, passed);
  for (std::size_t i = 0; i < count; ++i) taken[chosen.get_index(passed.get_index(i))] = true;
  rows.Slice(passed, count);
}

void Writer::act(const WriteAction& action, Evaluator& values, DataChunk& rows) {
  if (action.type == MergeActionType::MERGE_INSERT) {
    insert(values(rows));
  } else if (action.type == MergeActionType::MERGE_ERROR) {
    const std::string message = action.values.empty() ? "" : ": " + values(rows).GetValue(0, 0).ToString();
    throw ConflictError(object_->name() + ": a row met an ERROR action of the MERGE" + message);
  } else if (action.type != MergeActionType::MERGE_DO_NOTHING) {
    // A join may give a stored row several times. As in DuckDB, the first counts.
    const auto ids = rows.data[plan_.stored_row].Values<store::RowId>();
    keep_rows(rows, [&](std::size_t i) { return touched_.insert(ids[i].GetValue()); });
    if (rows.size() == 0) return;
    DataChunk old_rows;
    refer_to(old_rows, rows, plan_.stored_row + 1, columns_);
    refer_to(old_rows, rows, plan_.stored_row, 1);
    if (action.type == MergeActionType::MERGE_UPDATE) return update(old_rows, values(rows));
    report(old_rows, "DELETE");
    rows_->erase(0, old_rows);
  }
}

void Writer::insert(DataChunk& rows) {
  checks_.test(rows);
  report(rows, "INSERT");
  if (state_) {
    state_->apply(0, {rows, insert_weights()});
  } else {
    rows_->insert(0, rows);
  }
}

void Writer::update(DataChunk& old_rows, DataChunk& new_rows) {
  checks_.test(new_rows);
  report(new_rows, "UPDATE");
  RowEncoder before(exact_fields(columns_));
  RowEncoder after(exact_fields(columns_));
  before.encode(old_rows);
  after.encode(new_rows);
  const auto differs = [&](std::size_t i) { return before.row(i) != after.row(i); };
  keep_rows(old_rows, differs);
  keep_rows(new_rows, differs);
  rows_->erase(0, old_rows);
  rows_->insert(0, new_rows);
}

void Writer::report(DataChunk& rows, const char* action) {
  affected_ += rows.size();
  if (returned_ == nullptr) return;
  DataChunk described;
  refer_to(described, rows, 0, rows.ColumnCount());
  const duckdb::count_t count(rows.size());
  if (rows.ColumnCount() == columns_)
    described.data.emplace_back(duckdb::Value(duckdb::LogicalType::BIGINT), count);
  described.data.emplace_back(duckdb::Value(action), count);
  returned_->Append(returning_(described));
}

}  // namespace deltaic::sql
