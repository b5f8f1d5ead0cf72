#pragma once

#include <optional>

#include <duckdb.hpp>

#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

using Parameters = duckdb::identifier_map_t<duckdb::BoundParameterData>;

/// Runs an `UPDATE` or `DELETE` whose condition names the keys of its rows. DuckDB binds it, but its
/// optimizer and its pipelines, which would cost several times the write, are left out.
///
/// Returns the number of rows affected. With nothing, nothing has changed and DuckDB must run the statement:
/// it is of another shape, or has a mistake that DuckDB can point to.
std::optional<std::uint64_t> write_by_key(duckdb::ClientContext& context, store::Transaction& transaction,
                                          const duckdb::SQLStatement& statement, Parameters parameters);

}  // namespace deltaic::sql
