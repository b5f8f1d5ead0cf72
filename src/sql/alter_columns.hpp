#pragma once

#include <duckdb/parser/parsed_data/alter_table_info.hpp>
#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

/// Carries out an `ALTER TABLE` that is about columns or keys, and returns whether it is one.
bool alter_columns(duckdb::ClientContext& context, store::Transaction& transaction,
                   const store::Object& table, const duckdb::AlterTableInfo& info);

}  // namespace deltaic::sql
