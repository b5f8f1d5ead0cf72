#include "sql/time_series.hpp"

#include <atomic>

#include <duckdb/catalog/catalog_entry/table_function_catalog_entry.hpp>

namespace deltaic::sql {
namespace {

/// Whether the row's steps lead away from its end. Arguments that DuckDB refuses do not count.
bool leads_away(const duckdb::DataChunk& row) {
  const std::array values{row.GetValue(0, 0), row.GetValue(1, 0), row.GetValue(2, 0)};
  if (std::ranges::any_of(values, &duckdb::Value::IsNull)) return false;
  const auto start = values[0].GetValueUnsafe<duckdb::timestamp_t>();
  const auto end = values[1].GetValueUnsafe<duckdb::timestamp_t>();
  const duckdb::interval_t step = duckdb::IntervalValue::Get(values[2]);
  const auto [least, most] = std::minmax<std::int64_t>({step.months, step.days, step.micros});
  return start.IsFinite() && end.IsFinite() &&
         ((start > end && least >= 0 && most > 0) || (start < end && most <= 0 && least < 0));
}

template <bool kIncludesEnd>
void mend(duckdb::ClientContext& context) {
  static std::atomic<duckdb::table_in_out_function_t> original;
  const duckdb::QualifiedName path(duckdb::Identifier::SystemCatalog(), duckdb::Identifier::DefaultSchema(),
                                   kIncludesEnd ? "generate_series" : "range");
  for (auto& overload :
       duckdb::Catalog::GetEntry<duckdb::TableFunctionCatalogEntry>(context, path).functions.functions) {
    const auto& signature = overload->GetSignature();
    if (signature.GetParameterCount() == 0 ||
        signature.GetParameter(0).GetType() != duckdb::LogicalType::TIMESTAMP_TZ)
      continue;
    original = overload->in_out_function;
    auto mended = duckdb::make_shared_ptr<duckdb::TableFunction>(*overload);
    // A lateral is given one row at a time.
    mended->in_out_function = [](duckdb::ExecutionContext& execution, duckdb::TableFunctionInput& state,
                                 duckdb::DataChunk& row, duckdb::DataChunk& series) {
      return row.size() == 1 && leads_away(row) ? duckdb::OperatorResultType::NEED_MORE_INPUT
                                                : original.load()(execution, state, row, series);
    };
    overload = std::move(mended);
  }
}

}  // namespace

void mend_time_series(duckdb::ClientContext& context) {
  mend<false>(context);
  mend<true>(context);
}

}  // namespace deltaic::sql
