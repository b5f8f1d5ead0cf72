#include "sql/digest.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/hash.hpp"
#include "zset/encoding.hpp"

namespace deltaic::sql {
namespace {

void digest_rows(duckdb::DataChunk& arguments, duckdb::ExpressionState& /*state*/, duckdb::Vector& result) {
  RowEncoder encoder(exact_fields(arguments.ColumnCount()));
  encoder.encode(arguments);
  auto* digests = duckdb::FlatVector::GetDataMutable<duckdb::uhugeint_t>(result);
  for (std::size_t i = 0; i < arguments.size(); ++i) digests[i] = digest(encoder.row(i));
  duckdb::FlatVector::SetSize(result, arguments.size());
}

}  // namespace

duckdb::uhugeint_t digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.high64, hash.low64};
}

void register_digest(duckdb::ExtensionLoader& loader) {
  using duckdb::LogicalType;
  loader.RegisterFunction(duckdb::ScalarFunction(
      kDigestFunction, Types{LogicalType::ANY}, LogicalType::UHUGEINT, digest_rows, nullptr, nullptr, nullptr,
      LogicalType::ANY, duckdb::FunctionStability::CONSISTENT,
      duckdb::FunctionNullHandling::SPECIAL_HANDLING));
}

}  // namespace deltaic::sql
