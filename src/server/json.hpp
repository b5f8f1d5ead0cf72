#pragma once

#include "connectors/formats/encoding.hpp"
#include "connectors/formats/formatter.hpp"

namespace deltaic::server {

/// One value, already spelled.
struct Json {
  std::string text;

  Json(const std::string& value) { connectors::append_json_string(connectors::as_utf8(value), text); }
  Json(const char* value) : Json(std::string(value)) {}
  Json(std::nullptr_t) : text("null") {}
  Json(bool value) : text(value ? "true" : "false") {}
  Json(std::uint64_t value) : text(std::to_string(value)) {}
  Json(double value) : text(std::to_string(value)) {}
  Json(const std::vector<Json>& items) {
    for (const Json& item : items) text += (text.empty() ? "" : ",") + item.text;
    text = "[" + text + "]";
  }
  static Json object(std::initializer_list<std::pair<const char*, Json>> fields) {
    std::string text;
    for (const auto& [name, value] : fields)
      text += (text.empty() ? "{" : ",") + Json(name).text + ":" + value.text;
    Json json(nullptr);
    json.text = text + "}";
    return json;
  }
};

}  // namespace deltaic::server
