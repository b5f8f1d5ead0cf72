#include "connectors/postgres/pg_copy_text.hpp"

#include <duckdb/common/vector/list_vector.hpp>

#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

/// PostgreSQL's arrays of arrays must be even, so lists of lists are JSON.
std::optional<LogicalType> element_of_array(const LogicalType& type) {
  if (type.id() != LogicalTypeId::LIST && type.id() != LogicalTypeId::ARRAY) return std::nullopt;
  const LogicalType& element = type.id() == LogicalTypeId::LIST ? duckdb::ListType::GetChildType(type)
                                                                : duckdb::ArrayType::GetChildType(type);
  return element.IsNested() ? std::nullopt : std::optional(element);
}

/// A flat vector with what `spell` makes of each row of a flat one that is not NULL.
duckdb::Vector spelled_by(const duckdb::Vector& flat, std::size_t size,
                          const std::function<void(std::size_t, std::string&)>& spell) {
  duckdb::Vector texts(LogicalType::VARCHAR, std::max<std::size_t>(size, 1));
  auto writer = duckdb::FlatVector::Writer<duckdb::string_t>(texts, size);
  std::string text;
  for (std::size_t row = 0; row < size; ++row) {
    if (duckdb::FlatVector::IsNull(flat, row)) {
      writer.WriteNull();
      continue;
    }
    text.clear();
    spell(row, text);
    writer.WriteValue(duckdb::string_t(text));
  }
  return texts;
}

std::string with_era_last(std::string moment, const char* zone) {
  constexpr std::string_view kEra = " (BC)";
  if (moment.ends_with("infinity")) return moment;
  const std::size_t era = moment.find(kEra);
  return era == std::string::npos ? moment + zone : moment.erase(era, kEra.size()) + zone + " BC";
}

duckdb::Vector postgres_texts(duckdb::ClientContext& context, duckdb::Vector& values, std::size_t size);

duckdb::Vector array_texts(duckdb::ClientContext& context, duckdb::Vector& lists, std::size_t size) {
  const duckdb::Vector elements = postgres_texts(context, duckdb::ListVector::GetChildMutable(lists),
                                                 duckdb::ListVector::GetListSize(lists));
  return spelled_by(lists, size, [&](std::size_t row, std::string& text) {
    const duckdb::list_entry_t list = duckdb::FlatVector::GetData<duckdb::list_entry_t>(lists)[row];
    for (std::size_t i = list.offset; i < list.offset + list.length; ++i) {
      text += text.empty() ? '{' : ',';
      duckdb::FlatVector::IsNull(elements, i) ? void(text += "NULL")
                                              : append_pg_element(text_at(elements, i), text);
    }
    text += text.empty() ? "{}" : "}";
  });
}

duckdb::Vector postgres_texts(duckdb::ClientContext& context, duckdb::Vector& values, std::size_t size) {
  const LogicalType type = values.GetType();
  const auto element = element_of_array(type);
  const bool is_moment =
      type.id() == LogicalTypeId::DATE || postgres_type_for(type).value().starts_with("timestamp w");
  if (element) {
    duckdb::Vector lists = flat_cast(context, values, LogicalType::LIST(*element), size);
    return array_texts(context, lists, size);
  }
  if (type.IsNested()) return flat_cast(context, values, LogicalType::JSON(), size);
  if (type.id() == LogicalTypeId::BLOB) {
    const duckdb::Vector flat = flat_cast(context, values, type, size);
    return spelled_by(flat, size, [&](std::size_t row, std::string& text) {
      constexpr std::string_view kHex = "0123456789abcdef";
      text = "\\x";
      for (const unsigned char byte : text_at(flat, row)) text += {kHex[byte / 16], kHex[byte % 16]};
    });
  }
  if (type.id() == LogicalTypeId::INTERVAL) {
    const duckdb::Vector flat = flat_cast(context, values, type, size);
    return spelled_by(flat, size, [&](std::size_t row, std::string& text) {
      const auto span = duckdb::FlatVector::GetData<duckdb::interval_t>(flat)[row];
      constexpr std::int64_t kHour = duckdb::Interval::MICROS_PER_HOUR;
      text = duckdb::StringUtil::Format("%+d months %+d days %+lld hours %+lld microseconds", span.months,
                                        span.days, span.micros / kHour, span.micros % kHour);
    });
  }
  if (type.id() == LogicalTypeId::TIMESTAMP_TZ) {
    // Its text would depend on the calendar.
    const duckdb::Vector flat = flat_cast(context, values, type, size);
    return spelled_by(flat, size, [&](std::size_t row, std::string& text) {
      const duckdb::timestamp_t moment(duckdb::FlatVector::GetData<duckdb::timestamp_tz_t>(flat)[row].value);
      text = with_era_last(duckdb::Timestamp::ToString(moment), "+00");
    });
  }
  duckdb::Vector texts = flat_cast(context, values, LogicalType::VARCHAR, size);
  if (!is_moment) return texts;
  return spelled_by(texts, size, [&](std::size_t row, std::string& text) {
    text = with_era_last(std::string(text_at(texts, row)), "");
  });
}

}  // namespace

std::optional<std::string> postgres_type_for(const LogicalType& type) {
  if (const auto element = element_of_array(type)) {
    const std::optional<std::string> name = postgres_type_for(*element);
    return name ? std::optional(*name + "[]") : std::nullopt;
  }
  if (type.IsNested() || type.IsJSONType()) return "jsonb";
  switch (type.id()) {
    using enum LogicalTypeId;
    case BOOLEAN:
      return "boolean";
    case TINYINT:
    case UTINYINT:
    case SMALLINT:
      return "smallint";
    case USMALLINT:
    case INTEGER:
      return "integer";
    case UINTEGER:
    case BIGINT:
      return "bigint";
    case UBIGINT:
    case HUGEINT:
    case UHUGEINT:
    case BIGNUM:
      return "numeric";
    case DECIMAL:
      return "numeric(" + std::to_string(duckdb::DecimalType::GetWidth(type)) + "," +
             std::to_string(duckdb::DecimalType::GetScale(type)) + ")";
    case FLOAT:
      return "real";
    case DOUBLE:
      return "double precision";
    case BLOB:
      return "bytea";
    case BIT:
      return "bit varying";
    case UUID:
      return "uuid";
    case DATE:
      return "date";
    case TIME:
      return "time without time zone";
    case TIME_TZ:
      return "time with time zone";
    case TIMESTAMP_SEC:
    case TIMESTAMP_MS:
    case TIMESTAMP:
      return "timestamp without time zone";
    case TIMESTAMP_TZ:
      return "timestamp with time zone";
    case INTERVAL:
      return "interval";
    case TIME_NS:
    case TIMESTAMP_NS:
    case TIMESTAMP_TZ_NS:
      return std::nullopt;
    default:
      return "text";
  }
}

bool holds_exactly(std::string_view given, std::string_view wanted) {
  if (given.ends_with("[]") && wanted.ends_with("[]"))
    return holds_exactly(given.substr(0, given.size() - 2), wanted.substr(0, wanted.size() - 2));
  // Digits after the point. A `numeric` of ours has none, and one of theirs any number.
  const auto scale_of = [](std::string_view type, int bare) -> std::optional<int> {
    if (type == "smallint" || type == "integer" || type == "bigint") return 0;
    if (type == "numeric") return bare;
    if (!type.starts_with("numeric(") || !type.ends_with(')')) return std::nullopt;
    return std::stoi(std::string(type.substr(type.find(',') + 1)));
  };
  if (const auto scale = scale_of(wanted, 0)) return scale_of(given, INT_MAX) >= scale;
  return given == wanted ||
         (wanted == "text" && given.starts_with("character varying") && !given.ends_with("[]")) ||
         (wanted == "jsonb" && given == "json");
}

CopyLines::CopyLines(duckdb::ClientContext& context, duckdb::DataChunk& rows,
                     std::span<const std::string> names)
    : names_(names) {
  texts_.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i)
    texts_.push_back(postgres_texts(context, rows.data[i], rows.size()));
}

void CopyLines::append(std::size_t row, std::string& out) const {
  for (std::size_t i = 0; i < texts_.size(); ++i) {
    if (i > 0) out += '\t';
    if (duckdb::FlatVector::IsNull(texts_[i], row)) {
      out += "\\N";
      continue;
    }
    for (const char c : text_at(texts_[i], row)) {
      if (c == '\0')
        throw InputError(names_[i] +
                         " has a text with a NUL, which PostgreSQL cannot hold; replace that in the query, "
                         "or make it a BLOB");
      if (c == '\\' || c == '\t' || c == '\n' || c == '\r') out += '\\';
      out += c == '\t' ? 't' : c == '\n' ? 'n' : c == '\r' ? 'r' : c;
    }
  }
}

}  // namespace deltaic::connectors
