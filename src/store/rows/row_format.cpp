#include "store/rows/row_format.hpp"

#include "store/catalog/column_types.hpp"

namespace deltaic::store {

RowFormat::RowFormat(const Definition& definition) : types_(definition.types()) {
  if (definition.has_reliable_key()) {
    for (const std::size_t column : definition.primary_key) fields_.push_back(Field::key(column));
  }
  key_fields_ = fields_.size();
  for (std::size_t column = 0; column < types_.size(); ++column) {
    names_.push_back(definition.columns[column].name);
    const bool in_key = has_key() && std::ranges::count(definition.primary_key, column) > 0;
    if (!in_key || !equal_means_identical(types_[column])) fields_.push_back(Field::exact(column));
  }
}

std::string_view RowFormat::first_fields(std::string_view bytes, std::size_t count) const {
  const char* end = bytes.data();
  for (std::size_t i = 0; i < count; ++i) end = skip_value(end, types_[fields_[i].column]);
  return {bytes.data(), end};
}

std::string_view RowFormat::value_of(std::string_view row, std::size_t column) const {
  const std::size_t field = std::ranges::find(fields_, column, &Field::column) - fields_.begin();
  const char* start = row.data() + first_fields(row, field).size();
  return {start, skip_value(start, types_[column])};
}

void RowFormat::decode(std::span<const char*> positions, std::span<const std::size_t> columns,
                       duckdb::DataChunk& out) const {
  out.Reset();
  for (const Field& field : fields_) {
    const duckdb::LogicalType& type = types_[field.column];
    const auto wanted = std::ranges::lower_bound(columns, field.column);
    const bool is_exact = !field.canonical || equal_means_identical(type);
    if (is_exact && wanted != columns.end() && *wanted == field.column) {
      decode_column(positions.data(), positions.size(), out.data[wanted - columns.begin()]);
    } else {
      skip_column(positions.data(), positions.size(), type);
    }
  }
  out.SetChildCardinality(positions.size());
}

std::string RowFormat::describe(std::string_view row) const {
  std::vector<std::string> names(has_key() ? key_fields_ : fields_.size());
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = names_[fields_[i].column];
  return describe_values(names, [&](std::size_t i) {
    return decode_value(first_fields(row, i + 1).substr(first_fields(row, i).size()),
                        types_[fields_[i].column]);
  });
}

std::string describe_values(std::span<const std::string> names,
                            const std::function<duckdb::Value(std::size_t)>& value) {
  constexpr std::size_t kDescribedBytes = 200;
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (text.size() > kDescribedBytes) return text + ", ...";
    const duckdb::Value own = value(i);
    const bool quoted = own.type().id() == duckdb::LogicalTypeId::VARCHAR;
    text += (i > 0 ? ", " : "") + names[i] + " = " + (quoted ? own.ToSQLString() : own.ToString());
  }
  return text;
}

}  // namespace deltaic::store
