#pragma once

#include <duckdb.hpp>

#include "connectors/formats/json_value.hpp"

namespace deltaic::connectors {

/// A type in the schema of a Kafka Connect message, with the meaning that Debezium gives to its name. The
/// default one is that of a value without a schema.
class ConnectType {
 public:
  ConnectType() = default;
  explicit ConnectType(const JsonValue& schema);

  /// `SQLNULL` where only the values can tell.
  const duckdb::LogicalType& sql_type() const { return sql_type_; }
  /// Its own, as a field.
  const std::string& name() const { return name_; }
  const std::vector<ConnectType>& fields() const { return parts_; }
  /// The default type if there is no such field.
  const ConnectType& field(std::string_view name) const;

  /// Shows the target what a value of this type stands for. Throws `BadRecord`.
  void show(const JsonValue& value, ValueTarget& target) const;

 private:
  enum class Meaning : std::uint8_t {
    kAsWritten,
    kText,
    kJson,
    kDecimal,
    kBits,
    kDate,
    kTime,
    kTimestamp,
    kDuration,
    kZonedTime,
  };

  bool take_name(const std::string& name, const JsonValue& parameters);
  void show_scalar(const JsonValue& value, ValueTarget& target) const;
  std::string spell_time(std::int64_t count) const;

  std::string name_;
  duckdb::LogicalType sql_type_ = duckdb::LogicalType::SQLNULL;
  Meaning meaning_ = Meaning::kAsWritten;
  /// The scale of a decimal, the length of bits, or the nanoseconds in a unit of time.
  int measure_ = 0;
  /// The fields of a struct, or the type of an array's items.
  std::vector<ConnectType> parts_;
};

/// Whether a value is what Debezium sends in place of a large one that an update left unchanged.
bool is_unavailable(const JsonValue& value);

}  // namespace deltaic::connectors
