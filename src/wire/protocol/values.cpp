#include "wire/protocol/values.hpp"

#include <bit>
#include <charconv>

#include <duckdb/common/types/uuid.hpp>

#include "wire/protocol/bytes.hpp"
#include "wire/protocol/numeric.hpp"

namespace deltaic::wire {
namespace {

using Id = duckdb::LogicalTypeId;
using duckdb::ClientContext;
using duckdb::StringUtil;
using Cell = duckdb::Value;

constexpr std::string_view kSpaces = " \t\n\r\v\f";
constexpr int kMostDimensions = 6;

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

[[noreturn]] void refuse_text(std::string_view text, const WireType& type,
                              const char* state = state::kBadText) {
  constexpr std::size_t kMostShown = 100;
  throw Refusal(state,
                "'" + std::string(text.substr(0, kMostShown)) + "' is no value of type " + type.sql_name());
}

template <class T>
Cell integer_from_text(std::string_view text, const WireType& type) {
  T number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, number);
  if (error == std::errc::result_out_of_range) refuse_text(text, type, state::kOutOfRange);
  if (error != std::errc() || stop != end) refuse_text(text, type);
  return Cell::CreateValue(number);
}

Cell bool_from_text(std::string_view text, const WireType& type) {
  const std::string word = StringUtil::Lower(std::string(text));
  const auto starts = [&](std::string_view whole) { return !word.empty() && whole.starts_with(word); };
  if (starts("true") || starts("yes") || word == "on" || word == "1") return Cell::BOOLEAN(true);
  if (starts("false") || starts("no") || word == "off" || word == "0") return Cell::BOOLEAN(false);
  refuse_text(text, type);
}

/// Hexadecimal after `\x`, and otherwise bytes with octal escapes.
Cell bytes_from_text(std::string_view text, const WireType& type) {
  std::string bytes;
  const bool is_hex = text.starts_with("\\x");
  for (std::size_t i = is_hex ? 2 : 0; i < text.size();) {
    if (!is_hex && (text[i] != '\\' || text.substr(++i).starts_with('\\'))) {
      bytes += text[i++];
      continue;
    }
    const std::string_view digits = text.substr(i, is_hex ? 2 : 3);
    unsigned char byte = 0;
    const auto [stop, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), byte, is_hex ? 16 : 8);
    if (error != std::errc() || stop - digits.data() != (is_hex ? 2 : 3)) refuse_text(text, type);
    bytes += static_cast<char>(byte);
    i += digits.size();
  }
  return Cell::BLOB_RAW(bytes);
}

/// In the words that DuckDB reads.
std::string time_in_their_words(std::string text, Id type) {
  if (type == Id::INTERVAL) return StringUtil::Replace(" " + text, " +", " ").substr(1);
  const std::size_t before_era = text.find(" BC");
  if (before_era != std::string::npos) text.erase(before_era, 3);
  const std::size_t end_of_date = std::min(text.find_first_of(" T"), text.size());
  // JDBC gives a date its offset.
  if (type == Id::DATE && text.find_first_of("+-", end_of_date) == end_of_date + 1) text.erase(end_of_date);
  return before_era != std::string::npos ? text.insert(end_of_date, " (BC)") : text;
}

Cell scalar_from_text(ClientContext& context, std::string_view given, const WireType& type) {
  const Id held = type.scalar->held_as;
  if (held == Id::BLOB) return bytes_from_text(given, type);
  checked_text(given);
  if (held == Id::VARCHAR && !type.is_json()) return Cell(std::string(given));
  const std::string_view text = trimmed(given);
  if (held == Id::BOOLEAN) return bool_from_text(text, type);
  if (held == Id::SMALLINT) return integer_from_text<std::int16_t>(text, type);
  if (held == Id::INTEGER) return integer_from_text<std::int32_t>(text, type);
  if (held == Id::UINTEGER) return integer_from_text<Oid>(text, type);
  if (held == Id::BIGINT) return integer_from_text<std::int64_t>(text, type);
  if (held == Id::DECIMAL) return numeric_value(text);
  const bool is_time = type.scalar->category == 'D' || held == Id::INTERVAL;
  std::string ignored;
  auto value = Cell(is_time ? time_in_their_words(std::string(text), held) : std::string(given))
                   .TryCastAs(context, type.held_as(), &ignored);
  if (!value) refuse_text(text, type);
  return std::move(*value);
}

template <class T>
T to_1970(T value, T epoch, T limit) {
  if (value == std::numeric_limits<T>::max()) return value;
  if (value == std::numeric_limits<T>::min()) return -std::numeric_limits<T>::max();
  if (value > limit - epoch || value < -limit)
    throw Refusal(state::kOutOfRange, "a date or a time is out of range");
  return value + epoch;
}

duckdb::dtime_t read_clock(ByteReader& in) {
  const auto microseconds = in.number<std::int64_t>();
  if (microseconds < 0 || microseconds > duckdb::Interval::MICROS_PER_DAY)
    throw Refusal(state::kOutOfRange, "a time of day is out of range");
  return duckdb::dtime_t(microseconds);
}

Cell read_time_with_zone(ByteReader& in) {
  const duckdb::dtime_t time = read_clock(in);
  const std::int64_t west = in.number<std::int32_t>();
  if (std::abs(west) > duckdb::dtime_tz_t::MAX_OFFSET)
    throw Refusal(state::kOutOfRange, "a time's offset is out of range");
  return Cell::TIMETZ({time, static_cast<std::int32_t>(-west)});
}

Cell read_bits(ByteReader& in) {
  const std::size_t count = in.number<std::uint32_t>();
  const std::string_view bytes = in.bytes((count + 7) / 8);
  std::string bits;
  for (std::size_t i = 0; i < count; ++i) bits += (bytes[i / 8] >> (7 - i % 8) & 1) != 0 ? '1' : '0';
  return Cell::BIT(bits);
}

Cell scalar_from_binary(ClientContext& context, ByteReader& in, const WireType& type) {
  constexpr std::int64_t kLatest = 9'223'372'022'400'000'000;
  const auto all = [&] { return in.bytes(in.rest().size()); };
  switch (type.scalar->held_as) {
    case Id::BOOLEAN:
      return Cell::BOOLEAN(in.number<char>() != 0);
    case Id::SMALLINT:
      return Cell::SMALLINT(in.number<std::int16_t>());
    case Id::INTEGER:
      return Cell::INTEGER(in.number<std::int32_t>());
    case Id::BIGINT:
      return Cell::BIGINT(in.number<std::int64_t>());
    case Id::UINTEGER:
      return Cell::UINTEGER(in.number<Oid>());
    case Id::FLOAT:
      return Cell::FLOAT(std::bit_cast<float>(in.number<std::uint32_t>()));
    case Id::DOUBLE:
      return Cell::DOUBLE(std::bit_cast<double>(in.number<std::uint64_t>()));
    case Id::DECIMAL:
      return numeric_value(numeric_as_text(all()));
    case Id::BLOB:
      return Cell::BLOB_RAW(std::string(all()));
    case Id::DATE:
      return Cell::DATE(duckdb::date_t(to_1970(in.number<std::int32_t>(), kEpochDays, INT32_MAX - 1)));
    case Id::TIME:
      return Cell::TIME(read_clock(in));
    case Id::TIME_TZ:
      return read_time_with_zone(in);
    case Id::TIMESTAMP:
      return Cell::TIMESTAMP(
          duckdb::timestamp_t(to_1970(in.number<std::int64_t>(), kEpochMicroseconds, kLatest)));
    case Id::TIMESTAMP_TZ:
      return Cell::TIMESTAMPTZ(
          duckdb::timestamp_tz_t(to_1970(in.number<std::int64_t>(), kEpochMicroseconds, kLatest)));
    case Id::INTERVAL: {
      const auto microseconds = in.number<std::int64_t>();
      const auto days = in.number<std::int32_t>();
      return Cell::INTERVAL(in.number<std::int32_t>(), days, microseconds);
    }
    case Id::UUID:
      return Cell::UUID(duckdb::UUID::FromBlob(duckdb::const_data_ptr_cast(in.bytes(16).data())));
    case Id::BIT:
      return read_bits(in);
    default:
      if (type.scalar->oid == kJsonbOid && in.number<char>() != 1)
        throw Refusal(state::kBadBinary, "a jsonb value has an unknown version");
      return scalar_from_text(context, all(), type);
  }
}

/// Decimals differ in their types, and so do lists of them.
Cell list_of(ClientContext& context, duckdb::vector<Cell> items, const WireType& type) {
  std::optional<duckdb::LogicalType> common;
  for (const Cell& item : items) {
    if (item.IsNull() || common == item.type()) continue;
    if (common && (common->IsNested() != item.type().IsNested()))
      throw Refusal(state::kBadText, "an array is not of one depth");
    // The text of a number that no decimal holds wins, as DuckDB would round to the others.
    const bool is_text = item.type() == Id::VARCHAR || common == Id::VARCHAR;
    common = is_text  ? Id::VARCHAR
             : common ? duckdb::LogicalType::ForceMaxLogicalType(context, *common, item.type())
                      : item.type();
  }
  return Cell::LIST(common.value_or(type.element().held_as()), std::move(items));
}

/// Such as `{1,NULL,"a \"b\""}`.
class TextArray {
 public:
  TextArray(ClientContext& context, std::string_view text, const WireType& type)
      : context_(context), all_(text), rest_(text), type_(type) {}

  Cell read() {
    Cell list = read_list(1);
    if (!trimmed(rest_).empty()) refuse_text(all_, type_);
    return list;
  }

 private:
  bool accept(char sign) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(kSpaces), rest_.size()));
    return rest_.starts_with(sign) && take() == sign;
  }

  char take() {
    if (rest_.empty()) refuse_text(all_, type_);
    return std::exchange(rest_, rest_.substr(1)).front();
  }

  Cell read_list(int depth) {
    if (depth > kMostDimensions || !accept('{')) refuse_text(all_, type_);
    duckdb::vector<Cell> items;
    while (!accept('}')) {
      if (!items.empty() && !accept(',')) refuse_text(all_, type_);
      items.push_back(trimmed(rest_.substr(0, rest_.find_first_not_of(kSpaces) + 1)) == "{"
                          ? read_list(depth + 1)
                          : read_item());
    }
    return list_of(context_, std::move(items), type_);
  }

  Cell read_item() {
    const bool is_quoted = accept('"');
    std::string text;
    while (is_quoted ? !rest_.starts_with('"') : !rest_.starts_with(',') && !rest_.starts_with('}')) {
      const char c = take();
      text += c == '\\' ? take() : c;
    }
    is_quoted ? static_cast<void>(take()) : static_cast<void>(text = trimmed(text));
    if (!is_quoted && text.empty()) refuse_text(all_, type_);
    return !is_quoted && StringUtil::CIEquals(text, "NULL")
               ? Cell()
               : scalar_from_text(context_, text, type_.element());
  }

  ClientContext& context_;
  std::string_view all_;
  std::string_view rest_;
  const WireType& type_;
};

Cell read_dimensions(ClientContext& context, ByteReader& in, std::span<const std::uint32_t> sizes,
                     const WireType& type) {
  duckdb::vector<Cell> items;
  for (std::uint32_t i = 0; !sizes.empty() && i < sizes.front(); ++i) {
    items.push_back(sizes.size() > 1 ? read_dimensions(context, in, sizes.subspan(1), type)
                                     : read_value(context, in.value(), type.element(), true));
  }
  return list_of(context, std::move(items), type);
}

Cell array_from_binary(ClientContext& context, ByteReader& in, const WireType& type) {
  const auto dimensions = in.number<std::uint32_t>();
  in.number<std::uint32_t>();
  const std::optional<WireType> element = WireType::with_oid(in.number<Oid>());
  if (dimensions > kMostDimensions || !element || element->is_array ||
      element->scalar->held_as != type.scalar->held_as)
    throw Refusal(state::kBadBinary, "a value is no " + type.sql_name());
  std::vector<std::uint32_t> sizes;
  for (std::uint32_t i = 0; i < dimensions; ++i) {
    sizes.push_back(in.number<std::uint32_t>());
    in.number<std::uint32_t>();
  }
  // Each item then takes some bytes, which bounds their number.
  if (std::ranges::count(sizes, 0) > 0) sizes.clear();
  return read_dimensions(context, in, sizes, *element);
}

}  // namespace

duckdb::Value read_value(ClientContext& context, std::optional<std::string_view> bytes, const WireType& type,
                         bool is_binary) try {
  if (!bytes) return Cell();
  if (!is_binary)
    return type.is_array ? TextArray(context, *bytes, type).read() : scalar_from_text(context, *bytes, type);
  ByteReader in(*bytes, state::kBadBinary);
  Cell value = type.is_array ? array_from_binary(context, in, type) : scalar_from_binary(context, in, type);
  in.expect_end();
  return value;
} catch (const duckdb::Exception& exception) {
  throw Refusal(is_binary ? state::kBadBinary : state::kBadText, duckdb::ErrorData(exception).RawMessage());
}

}  // namespace deltaic::wire
