#include "views/view_conflicts.hpp"

#include "deltaic/error.hpp"

namespace deltaic::views {
namespace {

/// A line of JSON for each row, with its weight.
std::vector<std::string> weighted_records(duckdb::ClientContext& context, const store::Definition& view,
                                          const Batch& batch) {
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
  return as_records(context, names, rows);
}

std::string_view reason_for(Weight weight) {
  return weight < 0 ? "a written row changed or went" : "its key has another row";
}

}  // namespace

ViewConflicts::ViewConflicts(duckdb::ClientContext& context, store::Transaction& transaction,
                             store::ObjectId view)
    : context_(context), view_(transaction.get(view)), rejects_(context, transaction, view) {}

void ViewConflicts::add(const Batch& batch) {
  const auto policy = view_->kind().as<store::InsertOnlyView>()->on_conflict;
  if (policy == store::OnConflict::kIgnore) return;
  const auto records = weighted_records(context_, *view_->definition, batch);
  if (policy == store::OnConflict::kFail) {
    throw ConflictError(view_->name() + " is insert-only, but " + std::string(reason_for(batch.weights[0])) +
                        ": " + records[0] +
                        ". Mend its input, use merge, or drop such rows with fail_on_conflict off");
  }

  for (std::size_t i = 0; i < batch.size(); ++i) rejects_.add(reason_for(batch.weights[i]), "", records[i]);
}

}  // namespace deltaic::views
