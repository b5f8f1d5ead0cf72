#include <ostream>

#include "connectors/formats/formatter.hpp"
#include "connectors/formats/text_table.hpp"
#include "database/result_data.hpp"
#include "sql/arrow_output.hpp"

namespace deltaic {
namespace {

template <class Visit>
void for_first_rows(const duckdb::ColumnDataCollection& rows, std::uint64_t limit, Visit visit) {
  for (auto& chunk : rows.Chunks()) {
    if (chunk.size() > limit) chunk.Slice(0, limit);
    limit -= chunk.size();
    if (chunk.size() == 0 || !visit(chunk)) return;
  }
}

Value plain_value(duckdb::ClientContext& context, const duckdb::Value& value) {
  if (value.IsNull()) return {};
  const auto& type = value.type();
  if (type.id() == duckdb::LogicalTypeId::BOOLEAN) return value.GetValue<bool>();
  if (type.IsFloating()) return value.GetValue<double>();
  if (type.IsIntegral()) {
    const auto narrow = value.DefaultTryCastAs(duckdb::LogicalType::BIGINT);
    if (narrow) return narrow->GetValue<std::int64_t>();
  }
  return value.CastAs(context, duckdb::LogicalType::VARCHAR).GetValue<std::string>();
}

}  // namespace

duckdb::Value database::to_duckdb(const Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return duckdb::Value::BOOLEAN(*flag);
  if (const auto* real = std::get_if<double>(&value)) return duckdb::Value::DOUBLE(*real);
  if (const auto* text = std::get_if<std::string>(&value)) return duckdb::Value(*text);
  const auto* integer = std::get_if<std::int64_t>(&value);
  if (integer == nullptr) return duckdb::Value();
  // As for a literal, the type is INTEGER if that will do.
  return std::in_range<std::int32_t>(*integer) ? duckdb::Value::INTEGER(static_cast<std::int32_t>(*integer))
                                               : duckdb::Value::BIGINT(*integer);
}

const std::vector<std::string>& Result::columns() const { return data_->columns; }

std::vector<std::string> Result::types() const {
  std::vector<std::string> names;
  for (const auto& type : data_->rows->Types()) names.push_back(type.ToString());
  return names;
}

std::uint64_t Result::row_count() const { return data_->rows->Count(); }

bool Result::is_query() const { return data_->is_query; }

Rows Result::arrow() const {
  return sql::to_arrow(
      {data_->context, data_->columns, {data_, data_->rows.get()}, [data = data_] { data->note_read(); }});
}

std::vector<std::vector<Value>> Result::fetchall() const {
  std::vector<std::vector<Value>> rows;
  for (auto& chunk : data_->rows->Chunks()) {
    for (std::size_t row = 0; row < chunk.size(); ++row) {
      auto& cells = rows.emplace_back();
      for (const auto& column : chunk.data)
        cells.push_back(plain_value(*data_->context, column.GetValue(row)));
    }
  }
  data_->note_read();
  return rows;
}

void Result::write(std::ostream& out, Format format, std::uint64_t limit) const {
  if (format == Format::kTable) return write_table(out, {.rows = limit});
  auto& context = *data_->context;
  const auto formatter = format == Format::kCsv ? connectors::csv_formatter(context, columns())
                                                : connectors::ndjson_formatter(context, columns());
  out << formatter->header();
  std::string text;
  for_first_rows(*data_->rows, limit, [&](auto& chunk) {
    text.clear();
    formatter->append(chunk, text);
    return static_cast<bool>(out << text);
  });
  if (out && limit >= row_count()) data_->note_read();
}

void Result::write_table(std::ostream& out, const TableLimits& limits) const {
  connectors::write_text_table(out, *data_->context, columns(), *data_->rows, limits);
  if (out && limits.rows >= row_count()) data_->note_read();
}

}  // namespace deltaic
