#pragma once

#include <memory>
#include <string>
#include <vector>

#include <duckdb.hpp>
#include <duckdb/common/types/column/column_data_collection.hpp>

#include "deltaic/arrow.hpp"

namespace deltaic::sql {

/// Rows in memory, with what it takes to read them after their query has ended.
struct HeldRows {
  duckdb::shared_ptr<duckdb::ClientContext> context;
  std::vector<std::string> names;
  std::shared_ptr<const duckdb::ColumnDataCollection> rows;
  /// Hears when all of them have been handed out.
  std::function<void()> on_read = [] {};
};

/// A stream that loses no value: a column that Arrow's plain types cannot hold comes as its SQL text.
Rows to_arrow(HeldRows held);

/// Whether a column comes with its own values, and not as text.
bool is_exact_in_arrow(const duckdb::ColumnDataCollection& rows, std::size_t column);

/// What `rows` streams, if `to_arrow` made it and nothing was read yet; else null. Reading that directly
/// saves two conversions and keeps the types that Arrow lacks.
const HeldRows* held_by(Rows& rows);

}  // namespace deltaic::sql
