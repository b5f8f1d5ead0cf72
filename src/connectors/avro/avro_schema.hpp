// Schemas as the Avro specification, version 1.12, defines them.
#pragma once

#include <deque>

#include "connectors/formats/json_value.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::connectors {

struct AvroType {
  enum class Kind : std::uint8_t {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kRecord,
    kEnum,
    kArray,
    kMap,
    kFixed,
    kUnion,
  };
  /// One that is unknown, or does not suit its kind, is none.
  enum class Logical : std::uint8_t { kNone, kDecimal, kUuid, kDate, kTime, kInstant, kLocalTime, kDuration };

  struct Field {
    std::string name;
    const AvroType* type = nullptr;
    /// Its own in the schema.
    const JsonValue* description = nullptr;
    /// Its former names, but for those that another field has now.
    std::vector<std::string> aliases;
  };

  Kind kind = Kind::kNull;
  Logical logical = Logical::kNone;
  /// The scale of a decimal, or the nanoseconds in a unit of time.
  int measure = 0;
  /// Of a fixed.
  std::size_t size = 0;
  /// A record's fields, a union's branches, or the one type that an array or a map has.
  std::vector<Field> parts;
  std::vector<std::string> symbols;
  /// Null for a bare name.
  const JsonValue* description = nullptr;

  /// JSON for a map, a union of several types, and a record that holds itself or is very large.
  duckdb::LogicalType sql_type = duckdb::LogicalType::JSON();
  /// How many types that spells out, and how deep. A name stands for all of its type each time.
  std::size_t weight = 1;
  std::size_t depth = 1;
  /// Some field inside it has one.
  bool has_alias = false;

  /// For a union of null and one other type, that type. Else itself.
  const AvroType& without_null() const;
};

/// `own`, the SQL type of `type`, with the former name of each field that `known` has only under that.
duckdb::LogicalType with_former_names(const AvroType& type, const duckdb::LogicalType& own,
                                      const duckdb::LogicalType& known);

class AvroSchema {
 public:
  /// The last text is the schema, and any others define names for it. Throws `BadRecord`.
  explicit AvroSchema(std::span<const std::string> texts);
  AvroSchema(const AvroSchema&) = delete;
  AvroSchema& operator=(const AvroSchema&) = delete;

  const AvroType& root() const { return *root_; }

 private:
  const AvroType& parse(const JsonValue& description, const std::string& space);
  const AvroType& find(const std::string& name, const std::string& space);
  /// Returns its namespace.
  std::string define(AvroType& type, const std::string& space);
  void parse_record(AvroType& type, const std::string& space);

  std::deque<JsonValue> documents_;
  std::deque<AvroType> types_;
  std::map<std::string, const AvroType*> named_;
  const AvroType* root_ = nullptr;
};

}  // namespace deltaic::connectors
