#include <array>
#include <charconv>
#include <cmath>

#include <duckdb/common/vector/list_vector.hpp>

#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

void append_json_integer(std::int64_t value, std::string& out) {
  std::array<char, 24> buffer;
  out.append(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
}

/// The shortest digits that read back the same, with an exponent only outside 1e-6 to 1e21.
void append_json_real(double value, std::string& out) {
  if (!std::isfinite(value)) {
    out += std::isnan(value) ? "NaN" : (value > 0 ? "Infinity" : "-Infinity");
    return;
  }
  if (std::signbit(value)) out += '-';
  std::array<char, 32> buffer;
  const char* end =
      std::to_chars(buffer.begin(), buffer.end(), std::abs(value), std::chars_format::scientific).ptr;
  const char* mark = std::find(buffer.cbegin(), end, 'e');
  int exponent = 0;
  std::from_chars(mark + (mark[1] == '+' ? 2 : 1), end, exponent);
  if (exponent < -6 || exponent >= 21) {
    out.append(buffer.cbegin(), mark + 1);
    append_json_integer(exponent, out);
    return;
  }
  buffer[1] = buffer[0];  // Overwrites the point, or the 'e' after a lone digit.
  const std::string_view digits(&buffer[1], std::max(mark, buffer.cbegin() + 2));
  if (exponent < 0) {
    out.append("0.").append(-exponent - 1, '0').append(digits);
  } else if (const std::size_t whole = exponent + 1; digits.size() > whole) {
    out.append(digits, 0, whole).append(1, '.').append(digits, whole);
  } else {
    out.append(digits).append(whole - digits.size(), '0').append(".0");
  }
}

enum class JsonSpelling : std::uint8_t { kInteger, kReal, kString, kVerbatim };

struct JsonColumn {
  JsonSpelling spelling;
  duckdb::Vector values;

  void append(std::size_t row, std::string& out) const {
    if (duckdb::FlatVector::IsNull(values, row)) {
      out += "null";
    } else if (spelling == JsonSpelling::kInteger) {
      append_json_integer(duckdb::FlatVector::GetData<std::int64_t>(values)[row], out);
    } else if (spelling == JsonSpelling::kReal) {
      append_json_real(duckdb::FlatVector::GetData<double>(values)[row], out);
    } else if (spelling == JsonSpelling::kString) {
      append_json_string(text_at(values, row), out);
    } else {
      out += text_at(values, row);
    }
  }
};

class NdjsonFormatter final : public Formatter {
 public:
  NdjsonFormatter(duckdb::ClientContext& context, const std::vector<std::string>& names) : context_(context) {
    duckdb::vector<std::string> distinct(names.begin(), names.end());
    duckdb::QueryResult::DeduplicateColumns(distinct);
    for (const auto& name : distinct) {
      std::string key = keys_.empty() ? "{" : ",";
      append_json_string(name, key);
      keys_.push_back(key + ':');
    }
  }

  void append(duckdb::DataChunk& rows, std::string& out) override {
    std::vector<JsonColumn> columns;
    columns.reserve(rows.ColumnCount());
    for (auto& column : rows.data) columns.push_back(prepare(column, rows.size()));
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (std::size_t i = 0; i < columns.size(); ++i) {
        out += keys_[i];
        columns[i].append(row, out);
      }
      out += "}\n";
    }
  }

 private:
  JsonColumn prepare(duckdb::Vector& values, std::size_t size) {
    const auto as = [&](JsonSpelling spelling, const LogicalType& type) {
      return JsonColumn{spelling, flat_cast(context_, values, type, size)};
    };
    const auto& type = values.GetType();
    if (type.IsJSONType()) return minified(values, size);
    if (type.id() == LogicalTypeId::LIST && duckdb::ListType::GetChildType(type).IsJSONType())
      return joined(values, size);
    if (type.IsNested() || type.id() == LogicalTypeId::GEOMETRY) {
      return as(JsonSpelling::kVerbatim, LogicalType::JSON());
    }
    if (type.IsFloating() ||
        (type.id() == LogicalTypeId::DECIMAL && duckdb::DecimalType::GetWidth(type) <= 15)) {
      return as(JsonSpelling::kReal, LogicalType::DOUBLE);
    }
    if (type.IsIntegral() && type.id() != LogicalTypeId::UBIGINT && GetTypeIdSize(type.InternalType()) <= 8) {
      return as(JsonSpelling::kInteger, LogicalType::BIGINT);
    }
    const bool bare =
        type.IsNumeric() || type.id() == LogicalTypeId::BOOLEAN || type.id() == LogicalTypeId::BIGNUM;
    return as(bare ? JsonSpelling::kVerbatim : JsonSpelling::kString, LogicalType::VARCHAR);
  }

  /// Stored JSON may span lines, so this drops the white space outside its strings.
  static JsonColumn minified(duckdb::Vector& values, std::size_t size) {
    values.Flatten();
    duckdb::Vector result(LogicalType::VARCHAR, size);
    auto writer = duckdb::FlatVector::Writer<duckdb::string_t>(result, size);
    std::string compact;
    for (std::size_t row = 0; row < size; ++row) {
      compact.clear();
      bool quoted = false;
      bool escaped = false;
      for (const char c : duckdb::FlatVector::IsNull(values, row) ? "null" : text_at(values, row)) {
        if (quoted || !duckdb::StringUtil::CharacterIsSpace(c)) compact += c;
        quoted = quoted != (c == '"' && !escaped);
        escaped = c == '\\' && !escaped;
      }
      writer.WriteValue(duckdb::string_t(compact));
    }
    return {JsonSpelling::kVerbatim, std::move(result)};
  }

  /// DuckDB casts a list of JSON as it would to text, with NULL in capitals.
  static JsonColumn joined(duckdb::Vector& lists, std::size_t size) {
    lists.Flatten();
    const JsonColumn elements =
        minified(duckdb::ListVector::GetChildMutable(lists), duckdb::ListVector::GetListSize(lists));
    duckdb::Vector result(LogicalType::VARCHAR, size);
    auto writer = duckdb::FlatVector::Writer<duckdb::string_t>(result, size);
    std::string text;
    for (std::size_t row = 0; row < size; ++row) {
      if (duckdb::FlatVector::IsNull(lists, row)) {
        writer.WriteNull();
        continue;
      }
      const duckdb::list_entry_t list = duckdb::FlatVector::GetData<duckdb::list_entry_t>(lists)[row];
      text = "[";
      for (std::size_t i = 0; i < list.length; ++i)
        elements.append(list.offset + i, text.append(i == 0 ? "" : ","));
      writer.WriteValue(duckdb::string_t(text += ']'));
    }
    return {JsonSpelling::kVerbatim, std::move(result)};
  }

  duckdb::ClientContext& context_;
  std::vector<std::string> keys_;
};

}  // namespace

void append_json_string(std::string_view text, std::string& out) {
  constexpr std::string_view kEscaped = "\"\\\b\f\n\r\t";
  constexpr std::string_view kEscapes = "\"\\bfnrt";
  constexpr std::string_view kHex = "0123456789ABCDEF";
  out += '"';
  std::size_t plain = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    if (c >= ' ' && c != '"' && c != '\\') continue;
    out.append(text, plain, i - plain);
    plain = i + 1;
    if (const auto known = kEscaped.find(text[i]); known != std::string_view::npos) {
      out += {'\\', kEscapes[known]};
    } else {
      out += {'\\', 'u', '0', '0', kHex[c / 16], kHex[c % 16]};
    }
  }
  out.append(text, plain);
  out += '"';
}

std::unique_ptr<Formatter> ndjson_formatter(duckdb::ClientContext& context,
                                            const std::vector<std::string>& names) {
  return std::make_unique<NdjsonFormatter>(context, names);
}

}  // namespace deltaic::connectors
