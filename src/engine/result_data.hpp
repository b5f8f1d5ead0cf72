#pragma once

#include <memory>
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
};

}  // namespace deltaic
