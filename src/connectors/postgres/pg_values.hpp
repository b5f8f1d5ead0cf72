// PostgreSQL's types, and the text that a `PgConnection` gets for their values.
#pragma once

#include "connectors/formats/value_target.hpp"
#include "connectors/postgres/pg_connection.hpp"

namespace deltaic::connectors {

struct PgType {
  enum class Form : std::uint8_t {
    kText,
    kBoolean,
    kInteger,
    kNumeric,
    kFloat,
    kDouble,
    kBytes,
    kJson,
    kMoment,
    kInterval,
  };

  /// These two are of its elements, if it is an array. A domain is its base.
  Form form = Form::kText;
  duckdb::LogicalType element = duckdb::LogicalType::VARCHAR;
  int dimensions = 0;
  /// A `numeric` without a precision, whose values decide the scale.
  bool is_open = false;
  /// An enum or a composite type, which can change under its values. Zero for any other.
  std::int64_t changeable = 0;

  duckdb::LogicalType sql_type() const;
  /// Shows the target what a value stands for. Throws `BadRecord`.
  void show(std::string_view text, ValueTarget& target) const;
};

/// Finds out what types are, and remembers it.
class PgTypes {
 public:
  /// The arguments are as in `pg_attribute`.
  PgType find(PgConnection& connection, std::int64_t oid, std::int64_t modifier, int dimensions);

 private:
  std::map<std::int64_t, PgRows> known_;
};

}  // namespace deltaic::connectors
