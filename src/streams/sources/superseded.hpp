// What a source of files with a key keeps beside its rows, so that an earlier row can come back when a file
// is corrected or forgotten, even if its own file has been archived. These side tables have the source's
// columns.
#pragma once

#include <array>
#include "sql/side_tables.hpp"

namespace deltaic::streams {

inline constexpr std::array kSupersededTables{sql::SideTable::kSupersededRows, sql::SideTable::kDeletedKeys};

/// Gives such a table the columns that its source has now. Null if there is none, unless it `creates` one.
store::ObjectPtr superseded_table(store::Transaction& transaction, store::ObjectId source,
                                  sql::SideTable table, bool creates);

/// Whether a type holds all the values of a column, in the source's rows and in those that may come back.
bool all_values_fit(store::Transaction& transaction, const store::Object& source, std::size_t column,
                    const duckdb::LogicalType& type);

}  // namespace deltaic::streams
