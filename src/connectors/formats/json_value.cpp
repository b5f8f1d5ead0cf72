#include "connectors/formats/json_value.hpp"

#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {

void JsonValue::scalar(const Scalar& value) {
  form = Form::kScalar;
  kind = value.kind == Scalar::Kind::kText ? Scalar::Kind::kString : value.kind;
  text = value.text;
}

ValueTarget& JsonValue::field(std::string_view name) {
  JsonValue& part = parts.emplace_back();
  part.key = name;
  return part;
}

const JsonValue& JsonValue::operator[](std::string_view name) const {
  static const auto& absent = *new JsonValue;
  const auto found = std::ranges::find(parts, name, &JsonValue::key);
  return found == parts.end() ? absent : *found;
}

void JsonValue::append_text(std::string& out) const {
  if (is_string()) return append_json_string(text, out);
  if (form != Form::kObject && form != Form::kList) {
    out += is_null() ? "null" : text;
    return;
  }
  out += form == Form::kObject ? '{' : '[';
  for (const JsonValue& part : parts) {
    if (&part != parts.data()) out += ',';
    if (form == Form::kObject) {
      append_json_string(part.key, out);
      out += ':';
    }
    part.append_text(out);
  }
  out += form == Form::kObject ? '}' : ']';
}

}  // namespace deltaic::connectors
