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
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const XXH128_hash_t hash = XXH3_128bits(encoder.row(i).data(), encoder.row(i).size());
    digests[i] = {hash.high64, hash.low64};
  }
  duckdb::FlatVector::SetSize(result, arguments.size());
}

}  // namespace

void register_digest(duckdb::ExtensionLoader& loader) {
  using duckdb::LogicalType;
  loader.RegisterFunction(duckdb::ScalarFunction(
      kDigestFunction, Types{LogicalType::ANY}, LogicalType::UHUGEINT, digest_rows, nullptr, nullptr, nullptr,
      LogicalType::ANY, duckdb::FunctionStability::CONSISTENT,
      duckdb::FunctionNullHandling::SPECIAL_HANDLING));
}

}  // namespace deltaic::sql
