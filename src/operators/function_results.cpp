#include "operators/function_results.hpp"

#include <unordered_map>

#include "operators/layout.hpp"
#include "operators/stored_calls.hpp"
#include "sql/digest.hpp"
#include "store/catalog/column_types.hpp"
#include "store/catalog/storage.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {

FunctionResults::FunctionResults(const store::Transaction& transaction, const std::vector<Index>& earlier,
                                 bool goes_on, Index& unsaved)
    : transaction_(transaction), unsaved_(unsaved), held_(goes_on ? earlier : std::vector<Index>()) {
  for (const Index& results : earlier) earlier_.add(results);
}

void FunctionResults::find(const sql::UserFunction& function, const Batch& arguments,
                           std::optional<std::size_t> holder, duckdb::Vector& values) {
  const std::string likeness = likeness_of(function.code, function.result);
  const std::string shape = store::encode_value(duckdb::Value(shape_of_arguments(arguments.rows.GetTypes())));
  RowEncoder encoder(exact_fields(arguments.rows.ColumnCount()));
  encoder.encode(arguments.rows);
  std::unordered_map<std::string_view, Wanted> calls;
  std::vector<const Wanted*> call_of_row(arguments.size());
  Wanteds missing;
  for (const duckdb::sel_t row : sql::rows_without_null(arguments.rows)) {
    const auto [known, is_new] = calls.try_emplace(encoder.row(row));
    Wanted& wanted = known->second;
    if (is_new) {
      const Call call = sql::digest(std::string(shape).append(encoder.row(row)));
      *missing.emplace_back(&wanted) = {call, row, 0, result_key(likeness, call)};
    }
    wanted.weight += arguments.weights[row];
    call_of_row[row] = &wanted;
  }
  {
    // A row must leave with the value that it came with, so the view's own results go first.
    const std::lock_guard lock(mutex_);
    look_in(earlier_, missing);
    look_in(unsaved_, missing);
    if (!missing.empty() && !of_views_) of_views_ = results_of_views(transaction_);
    if (!missing.empty()) look_in(of_views_.value(), missing);
    if (!missing.empty()) look_in_chains(function, missing);
    SpareResults* spare = nullptr;
    if (!missing.empty() && holder && transaction_.is_writing()) {
      spare = &spare_.try_emplace(function.name, transaction_, function.name).first->second;
      look_in(spare->found(), missing);
    }
    if (!missing.empty()) run(function, arguments.rows, missing, spare);
    if (holder) {
      Sorter& change = changes_.try_emplace(*holder, transaction_.blobs()).first->second;
      for (const auto& [bytes, wanted] : calls)
        change.add(0, {hash_of_result(wanted.entry), wanted.entry, wanted.weight});
    }
  }
  for (auto& [bytes, wanted] : calls) wanted.entry.append(kDecodePadding, '\0');
  const std::string null(1 + kDecodePadding, static_cast<char>(tag::kNull));
  std::vector<const char*> positions;
  for (const Wanted* wanted : call_of_row)
    positions.push_back(wanted != nullptr ? &wanted->entry[kResultKeyBytes + 1] : null.data());
  duckdb::Vector decoded(function.result, positions.size());
  decode_column(positions.data(), positions.size(), decoded);
  duckdb::FlatVector::SetSize(decoded, positions.size());
  // Its strings point into the entries.
  duckdb::VectorOperations::Copy(decoded, values, positions.size(), 0, 0);
  duckdb::FlatVector::SetSize(values, positions.size());
}

void FunctionResults::look_in(const Index& results, Wanteds& missing) {
  if (results.runs.empty()) return;
  Cursor cursor(results);
  std::erase_if(missing, [&](Wanted* wanted) {
    cursor.seek_key(hash_of_result(wanted->entry), wanted->entry);
    if (cursor.valid()) wanted->entry = cursor.entry().bytes;
    return cursor.valid();
  });
}

void FunctionResults::look_in_chains(const sql::UserFunction& function, Wanteds& missing) const {
  std::vector<Call> calls;
  for (const Wanted* wanted : missing) calls.push_back(wanted->call);
  const auto take = [&](std::size_t number, std::string_view value) {
    // The files that it has read are known only to the chain.
    if (Wanted* wanted = std::exchange(missing[number], nullptr)) wanted->entry.append(1, '\1').append(value);
  };
  find_results_of_chains(results_of_chains(transaction_, likeness_of(function.code, function.result)), calls,
                         take);
  std::erase(missing, nullptr);
}

void FunctionResults::run(const sql::UserFunction& function, const duckdb::DataChunk& arguments,
                          const Wanteds& missing, SpareResults* spare) {
  std::vector<duckdb::sel_t> rows;
  for (const Wanted* wanted : missing) rows.push_back(wanted->row);
  sql::UserFunction::Outcomes outcomes(function.result, rows.size());
  std::exception_ptr failure;
  try {
    sql::run_function_on(function, arguments, rows, outcomes, &transaction_.client());
  } catch (...) {
    failure = std::current_exception();
  }
  duckdb::DataChunk values;
  values.data.push_back(duckdb::Vector::Ref(outcomes.values));
  values.SetCardinalityUnsafe(rows.size());
  RowEncoder encoder(exact_fields(1));
  encoder.encode(values);
  Sorter made(transaction_.storage().scratch());
  std::vector<std::string_view> entries;
  for (std::size_t i = 0; i < missing.size(); ++i) {
    std::string& entry = missing[i]->entry;
    if (!outcomes.is_done[i]) continue;
    entry.append(1, outcomes.read_files ? '\1' : '\0').append(encoder.row(i));
    made.add(0, {hash_of_result(entry), entry, 1});
    entries.emplace_back(entry);
  }
  if (spare != nullptr) spare->add(entries);
  unsaved_.add(made.finish());
  merge_due_runs(unsaved_, transaction_.storage().scratch());
  if (failure) std::rethrow_exception(failure);
}

std::unique_ptr<sql::AnswerScope> FunctionResults::answer_duckdb(const Step& step, std::size_t holder) {
  if (holder < held_.size()) held_[holder] = {};
  return std::make_unique<sql::AnswerScope>(
      *step.connection.context, [this, holder](const sql::UserFunction& function,
                                               duckdb::DataChunk& arguments, duckdb::Vector& values) {
        find(function, {arguments, insert_weights()}, holder, values);
      });
}

std::vector<Index> FunctionResults::finish() {
  held_.resize(std::max<std::size_t>({held_.size(), 1, changes_.empty() ? 0 : changes_.rbegin()->first + 1}));
  for (auto& [holder, change] : changes_) held_[holder].add(change.finish());
  return std::move(held_);
}

}  // namespace deltaic::operators
