// The decoders of rows, pieces and runs trust their bytes, which a checksum has passed. So these targets make
// values of the input, write them, and compare what is read back.
#include "base/check.hpp"
#include "fuzz.hpp"
#include "index/cursor.hpp"
#include "index/sorter.hpp"
#include "store/columns/column_file.hpp"
#include "store/rows/inline_piece.hpp"
#include "store/rows/piece_format.hpp"
#include "zset/encoding.hpp"

namespace deltaic::fuzz {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

LogicalType choose_type(Choices& in, int depth = 0) {
  constexpr std::array kScalars{LogicalTypeId::BOOLEAN,  LogicalTypeId::TINYINT, LogicalTypeId::INTEGER,
                                LogicalTypeId::BIGINT,   LogicalTypeId::UBIGINT, LogicalTypeId::HUGEINT,
                                LogicalTypeId::UHUGEINT, LogicalTypeId::FLOAT,   LogicalTypeId::DOUBLE,
                                LogicalTypeId::INTERVAL, LogicalTypeId::BLOB};
  const std::size_t choice = in.below(kScalars.size() + (depth < 3 ? 3 : 0));
  if (choice < kScalars.size()) return kScalars[choice];
  const LogicalType part = choose_type(in, depth + 1);
  if (choice == kScalars.size()) return LogicalType::LIST(part);
  if (choice == kScalars.size() + 1) return LogicalType::ARRAY(part, 2);
  return LogicalType::STRUCT({{"a", part}, {"b", choose_type(in, depth + 1)}});
}

duckdb::Value choose_value(Choices& in, const LogicalType& type) {
  using duckdb::Value;
  const std::size_t size = in.below(20);
  if (size == 19) return Value(type);
  duckdb::vector<Value> parts;
  switch (type.id()) {
    case LogicalTypeId::BOOLEAN:
      return Value::BOOLEAN(size % 2 == 1);
    case LogicalTypeId::TINYINT:
      return Value::TINYINT(in.any<std::int8_t>());
    case LogicalTypeId::INTEGER:
      return Value::INTEGER(in.any<std::int32_t>());
    case LogicalTypeId::BIGINT:
      return Value::BIGINT(in.any<std::int64_t>() >> 3 * size);
    case LogicalTypeId::UBIGINT:
      return Value::UBIGINT(in.any<std::uint64_t>() >> 3 * size);
    case LogicalTypeId::HUGEINT:
      return Value::HUGEINT({in.any<std::int64_t>() >> 3 * size, in.any<std::uint64_t>()});
    case LogicalTypeId::UHUGEINT:
      return Value::UHUGEINT({in.any<std::uint64_t>() >> 3 * size, in.any<std::uint64_t>()});
    case LogicalTypeId::FLOAT:
      return Value::FLOAT(in.any<float>());
    case LogicalTypeId::DOUBLE:
      return Value::DOUBLE(in.any<double>());
    case LogicalTypeId::INTERVAL:
      return Value::INTERVAL(
          duckdb::interval_t{in.any<std::int32_t>(), in.any<std::int32_t>(), in.any<std::int64_t>()});
    case LogicalTypeId::LIST:
      while (parts.size() < size % 4) parts.push_back(choose_value(in, duckdb::ListType::GetChildType(type)));
      return Value::LIST(duckdb::ListType::GetChildType(type), parts);
    case LogicalTypeId::ARRAY:
      while (parts.size() < 2) parts.push_back(choose_value(in, duckdb::ArrayType::GetChildType(type)));
      return Value::ARRAY(duckdb::ArrayType::GetChildType(type), parts);
    case LogicalTypeId::STRUCT:
      for (const auto& field : duckdb::StructType::GetChildTypes(type))
        parts.push_back(choose_value(in, field.second));
      return Value::STRUCT(type, parts);
    default:
      return Value::BLOB_RAW(std::string(in.bytes(size)));
  }
}

std::vector<std::string> encoded(const duckdb::DataChunk& rows, const Field& field) {
  RowEncoder encoder({field});
  encoder.encode(rows);
  std::vector<std::string> values;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::string_view value = encoder.row(i);
    check(skip_value(value.data(), rows.data[0].GetType(), field.descending) == value.data() + value.size(),
          "skipping goes astray");
    values.emplace_back(value);
  }
  return values;
}

void check_piece(const duckdb::DataChunk& rows, bool as_columns) {
  const Types types = rows.GetTypes();
  duckdb::ColumnDataCollection collection(duckdb::Allocator::DefaultAllocator(), types);
  duckdb::DataChunk lent;
  lent.data.push_back(duckdb::Vector::Ref(rows.data[0]));
  lent.SetCardinalityUnsafe(rows.size());
  collection.Append(lent);
  store::Storage& storage = connection().storage();
  store::InlineWriter inline_rows;
  store::RowId id = 0;
  for (const std::string& row : encoded(rows, Field::exact(0))) inline_rows.add({id++, row});
  const store::Piece piece =
      as_columns ? store::Piece{store::write_column_file(storage.scratch(), collection), rows.size(), 0, id}
                 : inline_rows.finish(storage.scratch(), 0);
  const store::Layout layout{types, {0}};
  const auto reader = store::read_piece(storage, piece, layout, {{0}});
  const duckdb::DataChunk& read = *reader->next();
  check(encoded(read, Field::exact(0)) == encoded(rows, Field::exact(0)), "a piece gives other bits");
  for (std::size_t i = 0; i < rows.size(); ++i)
    check(read.GetValue(0, i).ToString() == rows.GetValue(0, i).ToString(), "a piece gives another value");
}

}  // namespace

void round_trip_rows(std::string_view bytes) {
  Choices in(bytes);
  const bool as_columns = in.below(4) == 0;
  const LogicalType type = choose_type(in);
  duckdb::DataChunk rows;
  rows.Initialize(duckdb::Allocator::DefaultAllocator(), {type}, 8);
  const std::size_t count = 1 + in.below(8);
  for (std::size_t i = 0; i < count; ++i) rows.data[0].SetValue(i, choose_value(in, type));
  rows.SetChildCardinality(count);
  check_piece(rows, as_columns);

  const auto ascending = encoded(rows, Field::key(0));
  const auto descending = encoded(rows, {0, true, true, true});
  for (std::size_t i = 1; i < count; ++i) {
    check((ascending[i - 1] <=> ascending[i]) == (descending[i] <=> descending[i - 1]),
          "descending is not the reverse");
    const duckdb::Value first = rows.GetValue(0, i - 1);
    const duckdb::Value second = rows.GetValue(0, i);
    if (type.IsNested() || first.IsNull() || second.IsNull()) continue;
    check((first < second) == (ascending[i - 1] < ascending[i]), "bytes sort otherwise than values");
  }
}

void round_trip_runs(std::string_view bytes) {
  Choices in(bytes);
  BlobSpace& blobs = connection().storage().scratch();
  std::map<std::pair<std::uint32_t, std::string>, std::int64_t> model;
  Index index;
  Sorter sorter(blobs);
  while (!in.rest().empty()) {
    const std::size_t action = in.below(16);
    if (action == 0) index.add(sorter.finish());
    if (action == 1 && !index.runs.empty()) {
      const RunPtr merged = merge_runs(index.runs, blobs, false);
      index.runs.assign(merged ? 1 : 0, merged);
    }
    const auto hash = static_cast<std::uint32_t>(in.below(256) * 0x01010101);
    const std::int64_t weight = action == 2 ? in.any<std::int64_t>() >> 16 : in.any<std::int8_t>();
    std::string entry(action == 3 ? 20 * in.below(256) : 0, '\0');
    entry += in.bytes(in.below(24));
    sorter.add(0, {hash, entry, weight});
    if ((model[{hash, entry}] += weight) == 0) model.erase({hash, entry});
  }
  index.add(sorter.finish());
  Cursor walking(index);
  Cursor probing(index);
  walking.seek(0);
  for (const auto& [place, weight] : model) {
    check(walking.valid() && walking.entry().hash == place.first && walking.entry().bytes == place.second &&
              walking.entry().weight == weight,
          "a walk gives another entry");
    check(probing.weight_of(place.first, place.second) == weight, "a probe gives another weight");
    walking.next();
  }
  check(!walking.valid(), "a walk gives too many entries");
}

}  // namespace deltaic::fuzz
