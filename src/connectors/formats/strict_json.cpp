#include "connectors/formats/strict_json.hpp"

namespace deltaic::connectors {

void append_strict_json(std::string_view json, std::string& out) {
  bool is_in_string = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const std::string_view rest = json.substr(i);
    if (!is_in_string && (rest.starts_with('N') || rest.starts_with('I') || rest.starts_with("-I"))) {
      const std::string_view word = rest.substr(0, rest.find_first_of(",]}"));
      out.append("\"").append(word) += '"';
      i += word.size() - 1;
      continue;
    }
    is_in_string ^= json[i] == '"';
    out += json[i] == '\r' ? ' ' : json[i];
    if (json[i] == '\\') out += json[++i];
  }
}

}  // namespace deltaic::connectors
