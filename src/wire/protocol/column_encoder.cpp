#include "wire/protocol/column_encoder.hpp"

#include <bit>
#include <charconv>

#include <duckdb/common/types/uuid.hpp>
#include <duckdb/common/vector/list_vector.hpp>

#include "connectors/formats/formatter.hpp"
#include "wire/protocol/bytes.hpp"
#include "wire/protocol/numeric.hpp"

namespace deltaic::wire {
namespace {

using Id = duckdb::LogicalTypeId;
using connectors::flat_cast;

duckdb::Vector in_writable_form(duckdb::ClientContext& context, duckdb::Vector& values, std::size_t size,
                                const WireType& type, bool is_binary) {
  const duckdb::LogicalType& own = values.GetType();
  if (type.is_array) {
    const bool is_fixed = own.id() == Id::ARRAY;
    return flat_cast(context, values,
                     own.id() == Id::LIST ? own
                     : is_fixed           ? duckdb::LogicalType::LIST(duckdb::ArrayType::GetChildType(own))
                                          : type.held_as(),
                     size);
  }
  const Id held = type.scalar->held_as;
  const bool goes_by_text = held == Id::DECIMAL || held == Id::BIT || (held == Id::UUID && !is_binary);
  return flat_cast(context, values, goes_by_text ? Id::VARCHAR : type.held_as(), size);
}

void append_number(std::string& out, auto number) {
  std::array<char, 32> digits;
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

void append_real(std::string& out, auto number) {
  if (std::isfinite(number)) return append_number(out, number);
  out += std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
}

void append_padded(std::string& out, std::uint64_t number, std::size_t width) {
  const std::size_t start = out.size();
  append_number(out, number);
  out.insert(start, width - std::min(width, out.size() - start), '0');
}

void append_clock(std::string& out, std::uint64_t microseconds) {
  const std::uint64_t seconds = microseconds / 1'000'000;
  append_padded(out, seconds / 3600, 2);
  append_padded(out += ':', seconds / 60 % 60, 2);
  append_padded(out += ':', seconds % 60, 2);
  if (microseconds % 1'000'000 == 0) return;
  append_padded(out += '.', microseconds % 1'000'000, 6);
  out.erase(out.find_last_not_of('0') + 1);
}

/// DuckDB's own text drops its seconds, which old times have.
void append_offset(std::string& out, std::int64_t seconds_east) {
  const std::uint64_t seconds = std::abs(seconds_east);
  append_padded(out += seconds_east < 0 ? '-' : '+', seconds / 3600, 2);
  if (seconds % 3600 != 0) append_padded(out += ':', seconds / 60 % 60, 2);
  if (seconds % 60 != 0) append_padded(out += ':', seconds % 60, 2);
}

/// `append_rest` writes what comes before the era.
void append_date(std::string& out, duckdb::date_t date, auto append_rest) {
  if (!date.IsFinite()) return static_cast<void>(out += date.days < 0 ? "-infinity" : "infinity");
  std::int32_t year = 0;
  std::int32_t month = 0;
  std::int32_t day = 0;
  duckdb::Date::Convert(date, year, month, day);
  append_padded(out, year > 0 ? year : 1 - year, 4);
  append_padded(out += '-', month, 2);
  append_padded(out += '-', day, 2);
  append_rest();
  if (year <= 0) out += " BC";
}

void append_timestamp(std::string& out, duckdb::timestamp_t local,
                      std::optional<duckdb::timestamp_t> instant) {
  append_date(out, duckdb::Timestamp::GetDate(local), [&] {
    append_clock(out += ' ', duckdb::Timestamp::GetTime(local).value);
    if (instant) append_offset(out, (local.value - instant->value) / 1'000'000);
  });
}

void append_interval(std::string& out, const duckdb::interval_t& interval) {
  const std::size_t start = out.size();
  bool was_negative = false;
  const auto begin_part = [&](std::int64_t count) {
    if (out.size() > start) out += ' ';
    if (std::exchange(was_negative, count < 0) && count > 0) out += '+';
  };
  for (const auto& [count, unit] :
       {std::pair{interval.months / 12, " year"}, {interval.months % 12, " mon"}, {interval.days, " day"}}) {
    if (count == 0) continue;
    begin_part(count);
    append_number(out, count);
    out.append(unit).append(count == 1 ? "" : "s");
  }
  if (interval.micros == 0 && out.size() > start) return;
  begin_part(interval.micros);
  const auto magnitude = static_cast<std::uint64_t>(interval.micros);
  append_clock(out += interval.micros < 0 ? "-" : "", interval.micros < 0 ? -magnitude : magnitude);
}

/// The infinities are the ends of the type's range.
template <class T>
T from_2000(T value, T epoch, bool is_finite) {
  if (!is_finite) return value < 0 ? std::numeric_limits<T>::min() : std::numeric_limits<T>::max();
  if (value <= std::numeric_limits<T>::min() + epoch)
    throw Refusal(state::kOutOfRange, "a time is too early to be sent in binary");
  return value - epoch;
}

void put_bits(std::string& out, std::string_view bits) {
  put<std::uint32_t>(out, bits.size());
  for (std::size_t i = 0; i < bits.size(); ++i) {
    if (i % 8 == 0) out += '\0';
    out.back() = static_cast<char>(out.back() | (bits[i] - '0') << (7 - i % 8));
  }
}

}  // namespace

ColumnEncoder::ColumnEncoder(duckdb::ClientContext& context, duckdb::Vector& values, std::size_t size,
                             WireType type, bool is_binary)
    : type_(type), is_binary_(is_binary), values_(in_writable_form(context, values, size, type, is_binary)) {
  if (type.is_array) {
    elements_ =
        std::make_unique<ColumnEncoder>(context, duckdb::ListVector::GetChildMutable(values_),
                                        duckdb::ListVector::GetListSize(values_), type.element(), is_binary);
  } else if (type.scalar->held_as == Id::TIMESTAMP_TZ && !is_binary) {
    local_times_.emplace(flat_cast(context, values_, Id::TIMESTAMP, size));
  }
}

void ColumnEncoder::append(std::size_t row, std::string& out) const {
  if (type_.is_array) return is_binary_ ? append_binary_array(row, out) : append_text_array(row, out);
  is_binary_ ? append_binary(row, out) : append_text(row, out);
}

void ColumnEncoder::append_sized(std::size_t row, std::string& out) const {
  is_null(row) ? put<std::int32_t>(out, -1) : put_sized(out, [&] { append(row, out); });
}

std::string_view ColumnEncoder::text_at(std::size_t row) const { return connectors::text_at(values_, row); }

void ColumnEncoder::append_text(std::size_t row, std::string& out) const {
  switch (type_.scalar->held_as) {
    case Id::BOOLEAN:
      return out.push_back(at<bool>(row) ? 't' : 'f');
    case Id::SMALLINT:
      return append_number(out, at<std::int16_t>(row));
    case Id::INTEGER:
      return append_number(out, at<std::int32_t>(row));
    case Id::UINTEGER:
      return append_number(out, at<Oid>(row));
    case Id::BIGINT:
      return append_number(out, at<std::int64_t>(row));
    case Id::FLOAT:
      return append_real(out, at<float>(row));
    case Id::DOUBLE:
      return append_real(out, at<double>(row));
    case Id::DATE:
      return append_date(out, at<duckdb::date_t>(row), [] {});
    case Id::TIME:
      return append_clock(out, at<duckdb::dtime_t>(row).value);
    case Id::TIME_TZ:
      append_clock(out, at<duckdb::dtime_tz_t>(row).time().value);
      return append_offset(out, at<duckdb::dtime_tz_t>(row).offset());
    case Id::TIMESTAMP:
      return append_timestamp(out, at<duckdb::timestamp_t>(row), std::nullopt);
    case Id::TIMESTAMP_TZ:
      return append_timestamp(out, duckdb::FlatVector::GetData<duckdb::timestamp_t>(*local_times_)[row],
                              duckdb::timestamp_t(at<duckdb::timestamp_tz_t>(row).value));
    case Id::INTERVAL:
      return append_interval(out, at<duckdb::interval_t>(row));
    case Id::BLOB:
      out += "\\x";
      for (const unsigned char byte : text_at(row))
        out.append({"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]});
      return;
    default:
      out += text_at(row);
  }
}

void ColumnEncoder::append_binary(std::size_t row, std::string& out) const {
  const auto put_time = [&](const auto& time) {
    put(out, from_2000(time.value, kEpochMicroseconds, time.IsFinite()));
  };
  switch (type_.scalar->held_as) {
    case Id::BOOLEAN:
      return out.push_back(at<bool>(row) ? 1 : 0);
    case Id::SMALLINT:
      return put(out, at<std::int16_t>(row));
    case Id::INTEGER:
      return put(out, at<std::int32_t>(row));
    case Id::UINTEGER:
      return put(out, at<Oid>(row));
    case Id::BIGINT:
      return put(out, at<std::int64_t>(row));
    case Id::FLOAT:
      return put(out, std::bit_cast<std::uint32_t>(at<float>(row)));
    case Id::DOUBLE:
      return put(out, std::bit_cast<std::uint64_t>(at<double>(row)));
    case Id::DECIMAL:
      return put_numeric(out, text_at(row));
    case Id::DATE:
      return put(out,
                 from_2000(at<duckdb::date_t>(row).days, kEpochDays, at<duckdb::date_t>(row).IsFinite()));
    case Id::TIME:
      return put(out, at<duckdb::dtime_t>(row).value);
    case Id::TIME_TZ:
      put(out, at<duckdb::dtime_tz_t>(row).time().value);
      return put<std::int32_t>(out, -at<duckdb::dtime_tz_t>(row).offset());
    case Id::TIMESTAMP:
      return put_time(at<duckdb::timestamp_t>(row));
    case Id::TIMESTAMP_TZ:
      return put_time(at<duckdb::timestamp_tz_t>(row));
    case Id::INTERVAL:
      put(out, at<duckdb::interval_t>(row).micros);
      put(out, at<duckdb::interval_t>(row).days);
      return put(out, at<duckdb::interval_t>(row).months);
    case Id::UUID:
      out.append(16, '\0');
      return duckdb::UUID::ToBlob(at<duckdb::hugeint_t>(row),
                                  reinterpret_cast<duckdb::data_ptr_t>(&out[out.size() - 16]));
    case Id::BIT:
      return put_bits(out, text_at(row));
    default:
      out += text_at(row);
  }
}

void ColumnEncoder::append_text_array(std::size_t row, std::string& out) const {
  const auto [first, count] = at<duckdb::list_entry_t>(row);
  out += '{';
  std::string text;
  for (std::size_t i = first; i < first + count; ++i) {
    if (i > first) out += ',';
    text.clear();
    elements_->is_null(i) ? static_cast<void>(text = "NULL") : elements_->append(i, text);
    const bool is_plain = !text.empty() && text.find_first_of("{},\"\\ \t\n\r\v\f") == std::string::npos &&
                          !duckdb::StringUtil::CIEquals(text, "NULL");
    if (is_plain || elements_->is_null(i)) {
      out += text;
      continue;
    }
    out += '"';
    for (const char c : text) out.append(c == '"' || c == '\\' ? 1 : 0, '\\') += c;
    out += '"';
  }
  out += '}';
}

void ColumnEncoder::append_binary_array(std::size_t row, std::string& out) const {
  const auto [first, count] = at<duckdb::list_entry_t>(row);
  bool has_null = false;
  for (std::size_t i = first; i < first + count; ++i) has_null |= elements_->is_null(i);
  put<std::int32_t>(out, count > 0 ? 1 : 0);
  put<std::int32_t>(out, has_null ? 1 : 0);
  put(out, type_.scalar->oid);
  if (count == 0) return;
  // Its one dimension starts at 1.
  put<std::uint32_t>(out, count);
  put<std::int32_t>(out, 1);
  for (std::size_t i = first; i < first + count; ++i) elements_->append_sized(i, out);
}

}  // namespace deltaic::wire
