#include "database/result_builder.hpp"

namespace deltaic::database {

ResultBuilder::ResultBuilder(duckdb::ClientContext& context, std::vector<std::string> columns,
                             const Types& types)
    : data_(std::make_shared<Result::Data>()) {
  data_->context = context.shared_from_this();
  data_->columns = std::move(columns);
  data_->rows = duckdb::make_uniq<duckdb::ColumnDataCollection>(duckdb::Allocator::DefaultAllocator(), types);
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

}  // namespace deltaic::database
