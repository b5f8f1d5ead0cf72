#include "engine/view_conflicts.hpp"

#include "connectors/formatter.hpp"
#include "deltaic/error.hpp"
#include "sql/rejects.hpp"

namespace deltaic::engine {
namespace {

/// A line of JSON for each row, with its weight.
std::string as_records(duckdb::ClientContext& context, const store::Definition& view, const Batch& batch) {
  std::vector<std::string> names;
  duckdb::DataChunk rows;
  for (std::size_t i = 0; i < view.columns.size(); ++i) {
    names.push_back(view.columns[i].name);
    rows.data.push_back(duckdb::Vector::Ref(batch.rows.data[i]));
  }
  names.emplace_back("_weight");
  std::copy_n(
      batch.weights, batch.size(),
      duckdb::FlatVector::GetDataMutable<Weight>(rows.data.emplace_back(duckdb::LogicalType::BIGINT)));
  rows.SetChildCardinality(batch.size());
  std::string lines;
  connectors::ndjson_formatter(context, names)->append(rows, lines);
  return lines;
}

std::string_view reason_for(Weight weight) {
  return weight < 0 ? "a written row changed or went" : "its key has another row";
}

}  // namespace

ViewConflicts::ViewConflicts(duckdb::ClientContext& context, store::Transaction& transaction,
                             store::ObjectId view)
    : context_(context), transaction_(transaction), view_(transaction.get(view)) {}

void ViewConflicts::add(const Batch& batch) {
  const auto policy = view_->definition->options.on_conflict;
  if (policy == store::OnConflict::kIgnore) return;
  const auto lines = as_records(context_, *view_->definition, batch);
  if (policy == store::OnConflict::kFail) {
    throw ConflictError(view_->name() + " is insert-only, but " + std::string(reason_for(batch.weights[0])) +
                        ": " + lines.substr(0, lines.find('\n')) +
                        ". Mend its input, use merge, or drop such rows with fail_on_conflict off");
  }

  const Types types{duckdb::LogicalType::VARCHAR, duckdb::LogicalType::VARCHAR, duckdb::LogicalType::JSON(),
                    duckdb::LogicalType::BIGINT};
  duckdb::DataChunk rows;
  rows.Initialize(context_, types);
  auto reasons = duckdb::FlatVector::Writer<duckdb::string_t>(rows.data[0], batch.size());
  auto records = duckdb::FlatVector::Writer<duckdb::string_t>(rows.data[2], batch.size());
  const auto as_text = [](std::string_view text) { return duckdb::string_t(text.data(), text.size()); };
  for (std::size_t i = 0, start = 0; i < batch.size(); ++i) {
    const auto end = lines.find('\n', start);
    reasons.WriteValue(as_text(reason_for(batch.weights[i])));
    records.WriteValue(as_text(std::string_view(lines).substr(start, end - start)));
    start = end + 1;
  }
  const duckdb::count_t count(batch.size());
  rows.data[1].Reference(duckdb::Value(duckdb::LogicalType::VARCHAR), count);
  rows.data[3].Reference(duckdb::Value::BIGINT(static_cast<std::int64_t>(transaction_.base().version + 1)),
                         count);
  rows.SetChildCardinality(batch.size());

  const std::scoped_lock lock(mutex_);
  if (!rejects_) rejects_.emplace(context_, types);
  rejects_->Append(rows);
}

void ViewConflicts::finish() {
  if (!rejects_) return;
  store::TableWriter writer(transaction_, sql::make_rejects_table(transaction_, view_->id),
                            store::TableWriter::Mode::kInsert, false);
  for (auto& rows : rejects_->Chunks()) writer.apply(0, {rows, insert_weights()});
  writer.finish();
}

}  // namespace deltaic::engine
