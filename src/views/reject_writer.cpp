#include "views/reject_writer.hpp"

#include <duckdb/common/vector/string_vector.hpp>

#include "connectors/formats/formatter.hpp"
#include "sql/rejects.hpp"
#include "store/rows/origin_writer.hpp"
#include "store/rows/table_writer.hpp"

namespace deltaic::views {

using duckdb::LogicalType;

std::vector<std::string> as_records(duckdb::ClientContext& context, const std::vector<std::string>& names,
                                    duckdb::DataChunk& rows) {
  if (names.empty()) return {rows.size(), "{}"};
  std::string lines;
  connectors::ndjson_formatter(context, names)->append(rows, lines);
  std::vector<std::string> records;
  for (std::size_t start = 0; start < lines.size(); start += records.back().size() + 1) {
    records.push_back(lines.substr(start, lines.find('\n', start) - start));
  }
  return records;
}

void RejectWriter::add(std::string_view reason, std::string_view position, std::string_view record,
                       const store::Origin& origin) {
  const std::scoped_lock lock(mutex_);
  origins_.add(origin, 1);
  if (!rows_) {
    rows_.emplace(context_, Types{LogicalType::VARCHAR, LogicalType::VARCHAR, LogicalType::JSON(),
                                  LogicalType::BIGINT});
    pending_.Initialize(context_, rows_->Types());
  }
  const std::array texts{reason, position, record};
  for (std::size_t i = 0; i < texts.size(); ++i) {
    duckdb::Vector& column = pending_.data[i];
    duckdb::FlatVector::GetDataMutable<duckdb::string_t>(column)[count_] =
        duckdb::StringVector::AddStringOrBlob(column, texts[i].data(), texts[i].size());
    duckdb::FlatVector::SetNull(column, count_, texts[i].empty());
  }
  duckdb::FlatVector::GetDataMutable<std::int64_t>(pending_.data.back())[count_] =
      static_cast<std::int64_t>(transaction_.base().version + 1);
  if (++count_ == kBatchRows) flush();
}

void RejectWriter::flush() {
  pending_.SetChildCardinality(std::exchange(count_, 0));
  rows_->Append(pending_);
  pending_.Reset();
}

void RejectWriter::finish() {
  if (!rows_) return;
  flush();
  const store::ObjectId table = sql::make_rejects_table(transaction_, owner_);
  store::TableWriter writer(transaction_, table, store::TableWriter::Mode::kInsert, false);
  for (auto& rows : rows_->Chunks()) writer.apply(0, {rows, insert_weights()});
  writer.finish();
  origins_.save(transaction_, table);
  rows_.reset();
  pending_.Destroy();
}

void forget_rejects(store::Transaction& transaction, store::ObjectId owner, const store::FileSet& files) {
  const store::ObjectPtr table = files.empty() ? nullptr : sql::find_rejects_table(transaction, owner);
  if (!table) return;
  store::OriginWriter writer(transaction, table->id);
  writer.erase_files(files);
  writer.finish();
}

}  // namespace deltaic::views
