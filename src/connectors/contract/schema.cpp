#include "connectors/contract/schema.hpp"

#include "store/rows/exact_cast.hpp"

namespace deltaic::connectors {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

/// Shows `change` the parts of a type that are neither struct nor list, in order.
template <class Change>
LogicalType change_leaves(const LogicalType& type, Change& change) {
  if (type.id() == LogicalTypeId::LIST)
    return LogicalType::LIST(change_leaves(duckdb::ListType::GetChildType(type), change));
  if (type.id() != LogicalTypeId::STRUCT) return change(type);
  auto fields = duckdb::StructType::GetChildTypes(type);
  for (auto& field : fields) field.second = change_leaves(field.second, change);
  return LogicalType::STRUCT(std::move(fields));
}

}  // namespace

LogicalType Schema::known_type(std::size_t number, const SourceSettings& settings) const {
  const store::Column& column = columns[number];
  const auto parts = spellings.untyped_parts.find(column.name);
  if (parts == spellings.untyped_parts.end() || is_declared(column.name, settings)) return column.type;
  std::uint64_t leaves = 0;
  auto open = [&](const LogicalType& leaf) {
    const bool is_untyped = std::ranges::count(parts->second, leaves++) > 0 && leaf == LogicalType::VARCHAR;
    return is_untyped ? LogicalType::SQLNULL : leaf;
  };
  return change_leaves(column.type, open);
}

void Schema::set_known_type(std::size_t number, const LogicalType& type) {
  store::Column& column = columns[number];
  std::vector<std::uint64_t> parts;
  std::uint64_t leaves = 0;
  auto close = [&](const LogicalType& leaf) {
    const bool is_untyped = leaf.id() == LogicalTypeId::SQLNULL;
    if (is_untyped) parts.push_back(leaves);
    ++leaves;
    return is_untyped ? LogicalType::VARCHAR : leaf;
  };
  column.type = change_leaves(type, close);
  column.is_untyped = !parts.empty();
  spellings.untyped_parts.erase(column.name);
  if (column.is_untyped) spellings.untyped_parts[column.name] = std::move(parts);
}

LogicalType common_type(const LogicalType& current, const LogicalType& other) {
  if (current.id() == LogicalTypeId::SQLNULL) return other;
  if (current.id() == LogicalTypeId::LIST && other.id() == LogicalTypeId::LIST) {
    return LogicalType::LIST(
        common_type(duckdb::ListType::GetChildType(current), duckdb::ListType::GetChildType(other)));
  }
  if (current.id() == LogicalTypeId::STRUCT && other.id() == LogicalTypeId::STRUCT) {
    auto fields = duckdb::StructType::GetChildTypes(current);
    for (const auto& field : duckdb::StructType::GetChildTypes(other)) {
      const auto known =
          std::ranges::find_if(fields, [&](const auto& each) { return each.first == field.first; });
      if (known == fields.end()) {
        fields.push_back(field);
      } else {
        known->second = common_type(known->second, field.second);
      }
    }
    return LogicalType::STRUCT(std::move(fields));
  }
  if (current.id() == LogicalTypeId::DECIMAL && other.id() == LogicalTypeId::DECIMAL) {
    // Where no width holds both, DuckDB would give up digits after the point, which values then ask for
    // again.
    using duckdb::DecimalType;
    const auto whole_digits = [](const LogicalType& type) {
      return DecimalType::GetWidth(type) - DecimalType::GetScale(type);
    };
    const int scale = std::max(DecimalType::GetScale(current), DecimalType::GetScale(other));
    return LogicalType::DECIMAL(
        std::min<int>(std::max(whole_digits(current), whole_digits(other)) + scale, DecimalType::MaxWidth()),
        scale);
  }
  // DuckDB would choose FLOAT, which rounds integers past 24 bits.
  if ((current.IsIntegral() && other == LogicalType::FLOAT) ||
      (current == LogicalType::FLOAT && other.IsIntegral()))
    return LogicalType::DOUBLE;
  return store::are_alike(current, other) ? LogicalType::DefaultForceMaxLogicalType(current, other) : current;
}

}  // namespace deltaic::connectors
