#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <duckdb.hpp>
#include <duckdb/common/types/column/column_data_collection.hpp>

#include "deltaic/result.hpp"

namespace deltaic {

struct Result::Data {
  /// Keeps DuckDB alive for `rows`, and carries the time zone that they are shown in.
  duckdb::shared_ptr<duckdb::ClientContext> context;
  std::vector<std::string> columns;
  duckdb::unique_ptr<duckdb::ColumnDataCollection> rows;
  bool is_query = true;
  /// Called when all the rows have been handed out, until that succeeds.
  mutable std::function<void()> on_read;
  mutable std::once_flag was_read;

  void note_read() const {
    if (on_read) std::call_once(was_read, on_read);
  }
};

namespace database {

duckdb::Value to_duckdb(const Value& value);
/// Shows one value to a visitor, as `Result::visit` does a cell.
void visit_value(const duckdb::Value& value, CellVisitor& visitor);

}  // namespace database
}  // namespace deltaic
