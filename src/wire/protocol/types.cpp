#include "wire/protocol/types.hpp"

namespace deltaic::wire {
namespace {

using Id = duckdb::LogicalTypeId;

/// The first that is held as a type of DuckDB's stands for that.
constexpr std::array<ScalarType, 24> kScalarTypes{{
    {16, 1000, "bool", "boolean", 1, 'B', "bool", Id::BOOLEAN},
    {17, 1001, "bytea", "bytea", -1, 'U', "bytea", Id::BLOB},
    {20, 1016, "int8", "bigint", 8, 'N', "int8", Id::BIGINT},
    {21, 1005, "int2", "smallint", 2, 'N', "int2", Id::SMALLINT},
    {23, 1007, "int4", "integer", 4, 'N', "int4", Id::INTEGER},
    {25, 1009, "text", "text", -1, 'S', "text", Id::VARCHAR},
    {700, 1021, "float4", "real", 4, 'N', "float4", Id::FLOAT},
    {701, 1022, "float8", "double precision", 8, 'N', "float8", Id::DOUBLE},
    {1082, 1182, "date", "date", 4, 'D', "date_", Id::DATE},
    {1083, 1183, "time", "time without time zone", 8, 'D', "time_", Id::TIME},
    {1114, 1115, "timestamp", "timestamp without time zone", 8, 'D', "timestamp_", Id::TIMESTAMP},
    {1184, 1185, "timestamptz", "timestamp with time zone", 8, 'D', "timestamptz_", Id::TIMESTAMP_TZ},
    {1186, 1187, "interval", "interval", 16, 'T', "interval_", Id::INTERVAL},
    {1266, 1270, "timetz", "time with time zone", 12, 'D', "timetz_", Id::TIME_TZ},
    {1562, 1563, "varbit", "bit varying", -1, 'V', "varbit_", Id::BIT},
    {1700, 1231, "numeric", "numeric", -1, 'N', "numeric_", Id::DECIMAL},
    {2950, 2951, "uuid", "uuid", 16, 'U', "uuid_", Id::UUID},
    {kJsonOid, 199, "json", "json", -1, 'U', "json_", Id::VARCHAR},
    {kJsonbOid, 3807, "jsonb", "jsonb", -1, 'U', "jsonb_", Id::VARCHAR},
    {18, 1002, "char", "\"char\"", 1, 'Z', "char", Id::VARCHAR},
    {19, 1003, "name", "name", 64, 'S', "name", Id::VARCHAR},
    {kOidOid, 1028, "oid", "oid", 4, 'N', "oid", Id::UINTEGER},
    {1042, 1014, "bpchar", "character", -1, 'S', "bpchar", Id::VARCHAR},
    {1043, 1015, "varchar", "character varying", -1, 'S', "varchar", Id::VARCHAR},
}};

/// A modifier counts from the size of a length.
constexpr std::int32_t kModifierBase = 4;

Id wide_enough_for(Id type) {
  switch (type) {
    case Id::TINYINT:
    case Id::UTINYINT:
      return Id::SMALLINT;
    case Id::USMALLINT:
      return Id::INTEGER;
    case Id::UINTEGER:
      return Id::BIGINT;
    case Id::UBIGINT:
    case Id::HUGEINT:
    case Id::UHUGEINT:
    case Id::BIGNUM:
      return Id::DECIMAL;
    case Id::TIMESTAMP_SEC:
    case Id::TIMESTAMP_MS:
      return Id::TIMESTAMP;
    default:
      return type;
  }
}

bool is_list(const duckdb::LogicalType& type) { return type.id() == Id::LIST || type.id() == Id::ARRAY; }

}  // namespace

std::span<const ScalarType> scalar_types() { return kScalarTypes; }

WireType WireType::of(const duckdb::LogicalType& type) {
  if (is_list(type)) {
    const auto& child =
        type.id() == Id::LIST ? duckdb::ListType::GetChildType(type) : duckdb::ArrayType::GetChildType(type);
    // Drivers ask the catalog about other arrays with this one, which holds the same numbers.
    if (child.id() == Id::UINTEGER) return {with_oid(kOidOid).value().scalar, true};
    if (const WireType element = of(child); !child.IsNested())
      return {element.scalar, true, element.modifier};
  }
  if (type.IsNested() || type.IsJSONType()) return with_oid(kJsonOid).value();
  const auto* scalar = std::ranges::find(kScalarTypes, wide_enough_for(type.id()), &ScalarType::held_as);
  if (scalar == kScalarTypes.end()) return of(Id::VARCHAR);
  if (type.id() != Id::DECIMAL) return {scalar};
  return {scalar, false,
          (duckdb::DecimalType::GetWidth(type) << 16 | duckdb::DecimalType::GetScale(type)) + kModifierBase};
}

std::optional<WireType> WireType::with_oid(Oid oid) {
  for (const ScalarType& scalar : kScalarTypes) {
    if (oid == scalar.oid || oid == scalar.array_oid) return WireType{&scalar, oid == scalar.array_oid};
  }
  return std::nullopt;
}

std::string WireType::sql_name() const {
  std::string name = scalar->sql_name;
  if (const std::int32_t packed = modifier - kModifierBase;
      modifier >= kModifierBase && scalar->held_as == Id::DECIMAL)
    name += "(" + std::to_string(packed >> 16) + "," + std::to_string(packed & 0xFFFF) + ")";
  return is_array ? name + "[]" : name;
}

duckdb::LogicalType WireType::held_as() const {
  using duckdb::LogicalType;
  if (is_array) return LogicalType::LIST(element().held_as());
  if (is_json()) return LogicalType::JSON();
  return scalar->held_as == Id::DECIMAL ? LogicalType::DECIMAL(18, 3) : LogicalType(scalar->held_as);
}

}  // namespace deltaic::wire
