#include "deltaic/text.hpp"

namespace deltaic {
namespace {

std::string enclose(std::string_view text, char quote) {
  std::string result(1, quote);
  for (const char c : text) result.append(c == quote ? 2 : 1, c);
  return result + quote;
}

}  // namespace

std::string sql_identifier(std::string_view name) { return enclose(name, '"'); }

std::string sql_table_name(std::string_view name) {
  const auto dot = name.find('.');
  if (dot == std::string_view::npos) return sql_identifier(name);
  return sql_identifier(name.substr(0, dot)) + '.' + sql_identifier(name.substr(dot + 1));
}

std::string sql_literal(std::string_view text) { return enclose(text, '\''); }

std::string printable(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  const auto byte = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  std::string result;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // Terminals also obey U+0080 to U+009F, which are C2 80 to C2 9F in UTF-8.
    const bool upper_control = byte(i) == 0xC2 && byte(i + 1) >= 0x80 && byte(i + 1) <= 0x9F;
    if (upper_control) ++i;
    if (text[i] == '\t' || text[i] == '\r') {
      result += text[i] == '\t' ? "\\t" : "\\r";
    } else if (upper_control || (byte(i) < ' ' && text[i] != '\n') || byte(i) == 0x7F) {
      result += {'\\', 'x', kHex[byte(i) / 16], kHex[byte(i) % 16]};
    } else {
      result += text[i];
    }
  }
  return result;
}

}  // namespace deltaic
