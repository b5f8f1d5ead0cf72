#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {

duckdb::Vector flat_cast(duckdb::ClientContext& context, duckdb::Vector& values,
                         const duckdb::LogicalType& type, std::size_t size) {
  const bool same = values.GetType() == type;
  auto result = same ? duckdb::Vector::Ref(values) : duckdb::Vector(type, size);
  if (!same) {
    duckdb::VectorOperations::Cast(context, values, result, size);
    duckdb::FlatVector::SetSize(result, size);
  }
  result.Flatten();
  return result;
}

}  // namespace deltaic::connectors
