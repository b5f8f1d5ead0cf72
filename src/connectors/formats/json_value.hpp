#pragma once

#include <string>
#include <vector>

#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {

/// Keeps the JSON that it is shown, for the formats that must look at one part to read another.
class JsonValue final : public ValueTarget {
 public:
  enum class Form : std::uint8_t { kNull, kScalar, kObject, kList };

  void scalar(const Scalar& value) override;
  void begin_object() override { form = Form::kObject; }
  ValueTarget& field(std::string_view name) override;
  void begin_list() override { form = Form::kList; }
  ValueTarget& element() override { return parts.emplace_back(); }

  Holds holds() const override { return Holds::kFields; }

  bool is_null() const { return form == Form::kNull; }
  bool is_string() const { return form == Form::kScalar && kind == Scalar::Kind::kString; }
  bool is_number() const { return form == Form::kScalar && kind == Scalar::Kind::kNumber; }
  /// A null if there is no such field.
  const JsonValue& operator[](std::string_view name) const;
  void append_text(std::string& out) const;

  Form form = Form::kNull;
  /// Of a scalar.
  Scalar::Kind kind = Scalar::Kind::kString;
  std::string text;
  /// Its own, in an object.
  std::string key;
  std::vector<JsonValue> parts;
};

}  // namespace deltaic::connectors
