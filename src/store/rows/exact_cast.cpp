#include "store/rows/exact_cast.hpp"

#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "store/catalog/column_types.hpp"
#include "store/rows/changelog.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {
namespace {

/// NULL where the cast fails.
duckdb::Vector try_cast(duckdb::Vector& values, const duckdb::LogicalType& type) {
  duckdb::Vector cast(type, values.size());
  std::string error;
  try {
    duckdb::VectorOperations::DefaultTryCast(values, cast, values.size(), &error);
  } catch (const duckdb::Exception&) {
    return duckdb::Vector(duckdb::Value(type), duckdb::count_t(values.size()));
  }
  return cast;
}

/// Tests a column of the current rows and of the history.
bool holds_for_all(const Transaction& transaction, const Object& object, std::size_t column,
                   const std::function<bool(duckdb::Vector&)>& test) {
  std::atomic<bool> holds{true};
  Scan scan(transaction, object, std::array{column});
  add_rows_ever(scan, transaction, object);
  scan.run([&](Worker, const Batch& batch) {
    if (holds && !test(batch.rows.data[0])) holds = false;
  });
  return holds;
}

bool is_null_where_types_differ(const duckdb::Value& value, const duckdb::LogicalType& type) {
  if (value.IsNull() || value.type() == type || widens(value.type(), type)) return true;
  if (value.type().id() != type.id()) return false;
  if (type.InternalType() == duckdb::PhysicalType::LIST) {
    return std::ranges::all_of(duckdb::ListValue::GetChildren(value), [&](const duckdb::Value& item) {
      return is_null_where_types_differ(item, duckdb::ListType::GetChildType(type));
    });
  }
  if (type.id() != duckdb::LogicalTypeId::STRUCT) return false;
  const auto& wanted = duckdb::StructType::GetChildTypes(type);
  const auto& fields = duckdb::StructValue::GetChildren(value);
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (i >= wanted.size() || wanted[i].first != duckdb::StructType::GetChildName(value.type(), i) ||
        !is_null_where_types_differ(fields[i], wanted[i].second))
      return false;
  }
  return true;
}

}  // namespace

bool are_alike(const duckdb::LogicalType& first, const duckdb::LogicalType& second) {
  return (first.IsNumeric() && second.IsNumeric()) || (first.IsNested() && first.id() == second.id()) ||
         (is_time_type(first) && is_time_type(second));
}

duckdb::Vector cast_exactly(duckdb::Vector& values, const duckdb::LogicalType& type,
                            const std::function<void(std::size_t)>& misfit) {
  if (values.GetType() == type) return duckdb::Vector::Ref(values);
  duckdb::Vector cast = try_cast(values, type);
  if (widens(values.GetType(), type)) return cast;
  duckdb::SelectionVector changed(values.size());
  const std::size_t count = duckdb::VectorOperations::DistinctFrom(values, try_cast(cast, values.GetType()),
                                                                   nullptr, values.size(), &changed, nullptr);
  for (std::size_t i = 0; i < count; ++i) misfit(changed.get_index(i));
  return cast;
}

bool values_fit(const Transaction& transaction, const Object& object, std::size_t column,
                const duckdb::LogicalType& type) {
  const duckdb::LogicalType& old = object.definition->columns[column].type;
  if (old == type || widens(old, type)) return true;
  return holds_for_all(transaction, object, column, [&](duckdb::Vector& values) {
    bool fit = true;
    cast_exactly(values, type, [&](std::size_t) { fit = false; });
    return fit;
  });
}

bool has_no_values_yet(const Transaction& transaction, const Object& object, std::size_t column,
                       const duckdb::LogicalType& type) {
  return holds_for_all(transaction, object, column, [&](const duckdb::Vector& values) {
    if (!values.GetType().IsNested()) return !duckdb::VectorOperations::HasNotNull(values);
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (!is_null_where_types_differ(values.GetValue(row), type)) return false;
    }
    return true;
  });
}

}  // namespace deltaic::store
