#pragma once

#include "connectors/formats/column_writer.hpp"

namespace deltaic::connectors {

/// For any type but a struct or a list. Maps, arrays and unions take only null.
std::unique_ptr<ColumnWriter> make_scalar_writer(const std::string& path, const duckdb::LogicalType& type,
                                                 const ColumnRules& rules);

}  // namespace deltaic::connectors
