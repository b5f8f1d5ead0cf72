#include "connectors/avro/avro_reader.hpp"

#include <charconv>

#include <duckdb/common/types/time.hpp>
#include <duckdb/common/types/uuid.hpp>

#include "base/varint.hpp"
#include "connectors/formats/connect_values.hpp"
#include "connectors/formats/encoding.hpp"
#include "connectors/formats/json_walker.hpp"

namespace deltaic::connectors {
namespace {

using enum AvroType::Kind;

constexpr std::uint64_t kValuesOfAnyRecord = 1 << 16;
constexpr std::uint64_t kValuesForAByte = 64;

/// The text of a date or a time.
std::string spell_count(const AvroType& type, std::int64_t count) {
  using Logical = AvroType::Logical;
  if (type.logical == Logical::kDate) {
    if (count < -INT32_MAX || count > INT32_MAX) throw BadRecord("it has a time beyond the calendar");
    return duckdb::Date::ToString(duckdb::date_t(static_cast<std::int32_t>(count)));
  }
  if (type.logical != Logical::kTime && (count == INT64_MAX || count == -INT64_MAX))
    return count > 0 ? "infinity" : "-infinity";
  const std::string text = spell_moment(count, type.measure, type.logical == Logical::kTime);
  return type.logical == Logical::kInstant ? text + "+00" : text;
}

void show_avro_bytes(const AvroType& type, std::string_view bytes, ValueTarget& target) {
  if (type.logical == AvroType::Logical::kDecimal)
    return target.scalar({Scalar::Kind::kNumber, decimal_from_bytes(std::string(bytes), type.measure)});
  if (type.logical == AvroType::Logical::kNone || bytes.size() != type.size) return target.bytes(bytes);
  if (type.logical == AvroType::Logical::kUuid)
    return target.scalar({Scalar::Kind::kText, duckdb::UUID::ToString(duckdb::UUID::FromBlob(
                                                   duckdb::const_data_ptr_cast(bytes.data())))});
  const auto part = [&](std::size_t number) {
    return std::to_string(load<std::uint32_t>(bytes.data() + 4 * number));
  };
  target.scalar({Scalar::Kind::kText, part(0) + " months " + part(1) + " days " + part(2) + " milliseconds"});
}

/// A default has a character for each byte.
std::string bytes_of_default(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_pair = (text[i] & 0x80) != 0 && i + 1 < text.size();
    bytes += is_pair ? static_cast<char>((text[i] & 3) << 6 | (text[i + 1] & 0x3F)) : text[i];
    i += is_pair ? 1 : 0;
  }
  return bytes;
}

}  // namespace

AvroReader::AvroReader(std::string_view bytes, Values values)
    : rest_(bytes), values_(values), values_left_(kValuesOfAnyRecord + kValuesForAByte * bytes.size()) {}

std::int64_t AvroReader::number() {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<unsigned char>(bytes(1)[0]);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return unzigzag(value);
  }
  throw BadRecord("it has an Avro number of more than 64 bits");
}

std::string_view AvroReader::bytes(std::uint64_t count) {
  if (count > rest_.size()) throw CutOff();
  const std::string_view taken(rest_.data(), count);
  rest_.remove_prefix(count);
  return taken;
}

std::string_view AvroReader::bytes() {
  const std::int64_t count = number();
  if (count < 0) throw BadRecord("it has an Avro value of a negative size");
  return bytes(count);
}

std::string_view AvroReader::text() {
  const std::string_view text = bytes();
  if (!is_utf8(text)) throw BadRecord("it has a string that is not valid UTF-8");
  return text;
}

const AvroType& AvroReader::branch_of(const AvroType& type) {
  const auto branch = static_cast<std::uint64_t>(number());
  if (branch >= type.parts.size()) throw BadRecord("it names a branch that its Avro union lacks");
  return *type.parts[branch].type;
}

void AvroReader::count_value(int depth) {
  if (depth > JsonWalker::kDeepestNesting)
    throw BadRecord("it is nested more than " + std::to_string(JsonWalker::kDeepestNesting) + " deep");
  if (values_left_ == 0) throw BadRecord("it has far more values than bytes");
  --values_left_;
}

template <class Visit>
void AvroReader::for_each_item(Visit visit) {
  // A negative count is followed by the size of its items.
  for (std::int64_t count = 0; (count = number()) != 0;) {
    if (count < 0) number();
    for (const int step = count < 0 ? 1 : -1; count != 0; count += step) visit();
  }
}

void AvroReader::show(const AvroType& type, ValueTarget& target, int depth,
                      const duckdb::LogicalType* named) {
  count_value(depth);
  const bool is_meant = values_ == Values::kMeant;
  if (is_meant && (target.takes_json_text() || (type.kind >= kRecord && type.sql_type.IsJSONType() &&
                                                target.holds() != ValueTarget::Holds::kFields))) {
    JsonValue value;
    show(type, value, depth, nullptr);
    std::string json;
    value.append_text(json);
    // A string that is declared to be JSON spells it.
    const bool spells = type.without_null().kind == kString;
    return value.is_null() ? target.null()
                           : target.scalar({spells ? Scalar::Kind::kText : Scalar::Kind::kString,
                                            spells ? value.text : json});
  }
  switch (type.kind) {
    case kNull:
      return target.null();
    case kBoolean:
      return target.scalar({Scalar::Kind::kBoolean, bytes(1)[0] != 0 ? "true" : "false"});
    case kInt:
    case kLong: {
      const std::int64_t count = number();
      if (is_meant && type.logical != AvroType::Logical::kNone &&
          target.holds() != ValueTarget::Holds::kIntegers)
        return target.scalar({Scalar::Kind::kText, spell_count(type, count)});
      std::array<char, 24> digits{};
      return target.integer(count, {digits.data(), std::to_chars(digits.begin(), digits.end(), count).ptr});
    }
    case kFloat:
      return target.real(load<float>(bytes(sizeof(float)).data()));
    case kDouble:
      return target.real(load<double>(bytes(sizeof(double)).data()));
    case kBytes:
    case kFixed: {
      const std::string_view value = type.kind == kBytes ? bytes() : bytes(type.size);
      return is_meant ? show_avro_bytes(type, value, target) : target.bytes(value);
    }
    case kString:
      return target.scalar({Scalar::Kind::kText, text()});
    case kEnum: {
      const auto symbol = static_cast<std::uint64_t>(number());
      if (symbol >= type.symbols.size()) throw BadRecord("it names a symbol that its Avro enum lacks");
      return target.scalar({Scalar::Kind::kText, type.symbols[symbol]});
    }
    case kUnion:
      return show(branch_of(type), target, depth, named);
    default:
      return show_parts(type, target, depth + 1, named != nullptr && named->IsNested() ? named : nullptr);
  }
}

void AvroReader::show_parts(const AvroType& type, ValueTarget& target, int depth,
                            const duckdb::LogicalType* named) {
  if (type.kind == kArray) {
    target.begin_list();
    if (named != nullptr) named = &duckdb::ListType::GetChildType(*named);
    for_each_item([&] { show(*type.parts[0].type, target.element(), depth, named); });
    return target.end_list();
  }
  target.begin_object();
  if (type.kind == kMap)
    for_each_item([&] { show(*type.parts[0].type, target.field(text()), depth, nullptr); });
  for (std::size_t i = 0; type.kind == kRecord && i < type.parts.size(); ++i) {
    const AvroType::Field& field = type.parts[i];
    const auto* own = named != nullptr ? &duckdb::StructType::GetChildTypes(*named)[i] : nullptr;
    const bool is_renamed = own != nullptr && !field.aliases.empty();
    show(*field.type, target.field(is_renamed ? own->first.GetIdentifierName() : field.name), depth,
         own != nullptr ? &own->second : nullptr);
  }
  target.end_object();
}

/// It passes over what is wrong with one value, as long as it can tell where that ends.
void AvroReader::skip(const AvroType& type, int depth) {
  constexpr int kLevelsForOne = 16;
  count_value(depth / kLevelsForOne);
  if (type.kind == kInt || type.kind == kLong || type.kind == kEnum) {
    number();
  } else if (type.kind == kBytes || type.kind == kString) {
    bytes();
  } else if (type.kind == kUnion) {
    skip(branch_of(type), depth);
  } else if (type.kind == kRecord) {
    for (const AvroType::Field& field : type.parts) skip(*field.type, depth + 1);
  } else if (type.kind == kArray || type.kind == kMap) {
    for_each_item([&] {
      if (type.kind == kMap) bytes();
      skip(*type.parts[0].type, depth + 1);
    });
  } else {
    bytes(type.kind == kBoolean  ? 1
          : type.kind == kFloat  ? sizeof(float)
          : type.kind == kDouble ? sizeof(double)
                                 : type.size);
  }
}

duckdb::Value avro_default(const AvroType& whole, const JsonValue& given) {
  const AvroType& type = whole.without_null();
  // The type of a record that holds itself is JSON there, though it has another by now.
  const duckdb::LogicalType& sql_type = whole.sql_type;
  const auto cast = [&](const duckdb::Value& value) {
    return value.DefaultTryCastAs(sql_type).value_or(duckdb::Value(sql_type));
  };
  if (given.is_null()) return duckdb::Value(sql_type);
  if (sql_type.IsJSONType()) {
    std::string json;
    given.append_text(json);
    return duckdb::Value(json).WithType(sql_type);
  }
  if (type.kind == kArray || type.kind == kRecord) {
    duckdb::vector<duckdb::Value> parts;
    for (std::size_t i = 0; i < (type.kind == kArray ? given.parts.size() : type.parts.size()); ++i) {
      const AvroType::Field& part = type.parts[type.kind == kArray ? 0 : i];
      const duckdb::LogicalType& wanted = type.kind == kArray ? duckdb::ListType::GetChildType(sql_type)
                                                              : duckdb::StructType::GetChildType(sql_type, i);
      parts.push_back(wanted == part.type->sql_type
                          ? avro_default(*part.type, type.kind == kArray ? given.parts[i] : given[part.name])
                          : duckdb::Value(wanted));
    }
    return type.kind == kArray
               ? duckdb::Value::LIST(duckdb::ListType::GetChildType(sql_type), std::move(parts))
               : duckdb::Value::STRUCT(sql_type, std::move(parts));
  }
  if (type.kind == kBytes || type.kind == kFixed) {
    if (sql_type == duckdb::LogicalType::BLOB) return duckdb::Value::BLOB_RAW(bytes_of_default(given.text));
    JsonValue meant;
    if (!given.text.empty()) show_avro_bytes(type, bytes_of_default(given.text), meant);
    return cast(meant.text);
  }
  const bool is_time = type.logical != AvroType::Logical::kNone && type.kind != kString;
  return cast(is_time ? spell_count(type, std::strtoll(given.text.c_str(), nullptr, 10)) : given.text);
}

}  // namespace deltaic::connectors
