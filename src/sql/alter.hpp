#pragma once

#include <duckdb/parser/parsed_data/alter_info.hpp>

#include "sql/indexes.hpp"
#include "sql/statement.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

/// Carries out an `ALTER` that DuckDB has bound. None rewrites a row.
void alter_object(duckdb::ClientContext& context, store::Transaction& transaction,
                  const store::Object& object, duckdb::AlterInfo& info);
void alter_index(store::Transaction& transaction, const IndexPlace& place, duckdb::AlterInfo& info);

void set_options(store::Transaction& transaction, const store::Object& object,
                 const std::vector<Option>& options);

/// Gives the object these options, and tells its readers what they need to know.
void replace_options(store::Transaction& transaction, const store::Object& object, const store::Kind& after);

}  // namespace deltaic::sql
