#include "store/exact_cast.hpp"

#include <duckdb/common/vector_operations/vector_operations.hpp>

#include "store/column_types.hpp"
#include "store/event_time.hpp"
#include "store/table_scan.hpp"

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
  std::atomic<bool> fit{true};
  scan_rows(transaction, object, std::array{column}, {}, [&](Worker, const Batch& batch) {
    cast_exactly(batch.rows.data[0], type, [&](std::size_t) { fit = false; });
  });
  return fit;
}

}  // namespace deltaic::store
