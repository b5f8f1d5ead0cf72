#pragma once

#include "database/result_data.hpp"
#include "deltaic/store.hpp"
#include "zset/batch.hpp"

namespace deltaic::database {

/// Makes a `Result` without a query.
class ResultBuilder {
 public:
  ResultBuilder(duckdb::ClientContext& context, std::vector<std::string> columns, const Types& types);
  ResultBuilder(duckdb::ClientContext& context, std::vector<std::string> columns,
                duckdb::unique_ptr<duckdb::ColumnDataCollection> rows);

  void add(duckdb::DataChunk& rows) { data_->rows->Append(rows); }
  void add_row(std::initializer_list<duckdb::Value> values);
  Result finish() { return Result(std::move(data_)); }

  static const Result::Data& data_of(const Result& result) { return *result.data_; }

  /// Of a statement that gives no rows.
  static Result nothing(duckdb::ClientContext& context);
  /// Of a write.
  static Result count(duckdb::ClientContext& context, std::uint64_t rows);
  static Result of(duckdb::ClientContext& context, duckdb::QueryResult& result);
  static Result of(duckdb::ClientContext& context, std::span<const RefreshReport* const> reports);

 private:
  std::shared_ptr<Result::Data> data_;
};

}  // namespace deltaic::database
