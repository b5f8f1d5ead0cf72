#include "database/result_builder.hpp"
#include "zset/batch.hpp"

namespace deltaic::database {

ResultBuilder::ResultBuilder(duckdb::ClientContext& context, std::vector<std::string> columns,
                             const Types& types)
    : ResultBuilder(
          context, std::move(columns),
          duckdb::make_uniq<duckdb::ColumnDataCollection>(duckdb::Allocator::DefaultAllocator(), types)) {}

ResultBuilder::ResultBuilder(duckdb::ClientContext& context, std::vector<std::string> columns,
                             duckdb::unique_ptr<duckdb::ColumnDataCollection> rows)
    : data_(std::make_shared<Result::Data>()) {
  data_->context = context.shared_from_this();
  data_->columns = std::move(columns);
  data_->rows = std::move(rows);
}

void ResultBuilder::add_row(std::initializer_list<duckdb::Value> values) {
  duckdb::DataChunk row;
  for (const duckdb::Value& value : values) row.data.emplace_back(value, duckdb::count_t(1));
  add(row);
}

Result ResultBuilder::nothing(duckdb::ClientContext& context) {
  ResultBuilder builder(context, {"Success"}, {duckdb::LogicalType::BOOLEAN});
  builder.data_->is_query = false;
  return builder.finish();
}

Result ResultBuilder::count(duckdb::ClientContext& context, std::uint64_t rows) {
  ResultBuilder builder(context, {"Count"}, {duckdb::LogicalType::BIGINT});
  builder.data_->is_query = false;
  builder.add_row({duckdb::Value::BIGINT(static_cast<std::int64_t>(rows))});
  return builder.finish();
}

Result ResultBuilder::of(duckdb::ClientContext& context, duckdb::QueryResult& result) {
  auto data = std::make_shared<Result::Data>();
  data->context = context.shared_from_this();
  for (const duckdb::Identifier& name : result.GetNames()) data->columns.push_back(name.GetIdentifierName());
  data->is_query = result.GetStatementProperties().return_type == duckdb::StatementReturnType::QUERY_RESULT;
  data->rows = result.TakeCollection();
  return Result(std::move(data));
}

Result ResultBuilder::of(duckdb::ClientContext& context, std::span<const RefreshReport* const> reports) {
  using duckdb::LogicalType;
  const Types types{LogicalType::VARCHAR, LogicalType::VARCHAR, LogicalType::VARCHAR,
                    LogicalType::BIGINT,  LogicalType::BIGINT,  LogicalType::DOUBLE};
  ResultBuilder builder(context, {"name", "strategy", "reason", "rows_in", "rows_out", "seconds"}, types);
  for (std::size_t first = 0; first < reports.size(); first += kBatchRows) {
    const auto batch = reports.subspan(first, std::min(kBatchRows, reports.size() - first));
    duckdb::DataChunk rows;
    rows.Initialize(duckdb::Allocator::DefaultAllocator(), types, batch.size());
    const auto fill = [&](std::size_t column, auto value_of) {
      auto* values = duckdb::FlatVector::GetDataMutable<decltype(value_of(*batch[0]))>(rows.data[column]);
      for (const RefreshReport* report : batch) *values++ = value_of(*report);
    };
    fill(0, [](const RefreshReport& report) { return duckdb::string_t(report.name); });
    fill(1, [](const RefreshReport& report) { return duckdb::string_t(to_string(report.strategy)); });
    fill(2, [](const RefreshReport& report) { return duckdb::string_t(report.reason); });
    fill(3, [](const RefreshReport& report) { return static_cast<std::int64_t>(report.rows_in); });
    fill(4, [](const RefreshReport& report) { return static_cast<std::int64_t>(report.rows_out); });
    fill(5, [](const RefreshReport& report) { return report.seconds; });
    rows.SetChildCardinality(batch.size());
    builder.add(rows);
  }
  return builder.finish();
}

}  // namespace deltaic::database
