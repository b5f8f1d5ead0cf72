#include "store/rows/locator.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/hash.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/table_scan.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::store {
namespace {

constexpr std::size_t kDescribedBytes = 200;

}  // namespace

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
  std::string text;
  const char* start = row.data();
  for (std::size_t i = 0; i < (has_key() ? key_fields_ : fields_.size()); ++i) {
    if (text.size() > kDescribedBytes) return text + ", ...";
    const std::size_t column = fields_[i].column;
    const char* end = skip_value(start, types_[column]);
    const duckdb::Value value = decode_value({std::exchange(start, end), end}, types_[column]);
    const bool quoted = value.type().id() == duckdb::LogicalTypeId::VARCHAR;
    text += (i > 0 ? ", " : "") + names_[column] + " = " + (quoted ? value.ToSQLString() : value.ToString());
  }
  return text;
}

RowAddress::RowAddress(std::string_view row, std::string_view key) {
  if (!key.empty()) {
    hash_ = hash32(key);
    bytes_ = row;
    return;
  }
  const XXH128_hash_t hash = XXH3_128bits(row.data(), row.size());
  hash_ = static_cast<std::uint32_t>(hash.high64 >> 32);
  put(put(fingerprint_.data(), hash.low64), static_cast<std::uint32_t>(hash.high64));
  bytes_ = {fingerprint_.data(), fingerprint_.size()};
}

void LocatorBuilder::add(Worker worker, const duckdb::DataChunk& rows, const RowId* ids) {
  auto& [encoder, entry] = locals_.get(worker, format_);
  encoder.encode(rows);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const RowAddress address(encoder.row(i), format_.has_key() ? encoder.key(i) : std::string_view());
    const std::size_t size = address.bytes().size();
    if (entry.size() < size + kMaxIntegerBytes) entry.resize(size + kMaxIntegerBytes);
    std::memcpy(entry.data(), address.bytes().data(), size);
    sorter_.add(worker,
                {address.hash(), {entry.data(), encode_integer(entry.data() + size, ids[i])}, weight_});
  }
}

Index build_locator(const Transaction& transaction, const Object& object) {
  const RowFormat format(*object.definition);
  LocatorBuilder builder(format, transaction.blobs(), 1);
  std::vector<std::size_t> columns = all_columns(object);
  columns.push_back(kRowIdColumn);
  scan_rows(transaction, object, columns, {}, [&](Worker worker, const Batch& batch) {
    batch.rows.data.back().Flatten();
    builder.add(worker, batch.rows, duckdb::FlatVector::GetData<RowId>(batch.rows.data.back()));
  });
  return builder.finish();
}

RowId row_id_of(const Entry& entry, std::size_t address_size) {
  const char* id = entry.bytes.data() + address_size;
  return decode_integer(id);
}

}  // namespace deltaic::store
