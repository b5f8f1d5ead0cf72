#pragma once

#include <duckdb.hpp>
#include <iosfwd>
#include <string>
#include <vector>
#include "deltaic/result.hpp"

namespace deltaic::connectors {

/// Lays rows out in aligned columns for a person to read. Control characters are shown as escapes, so
/// stored text cannot steer the terminal.
void write_text_table(std::ostream& out, duckdb::ClientContext& context,
                      const std::vector<std::string>& names, const duckdb::ColumnDataCollection& rows,
                      const TableLimits& limits);

}  // namespace deltaic::connectors
