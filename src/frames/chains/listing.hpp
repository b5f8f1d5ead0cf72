// A table that mirrors the files at an address: their `path`, `size`, `mtime` and `etag`.
#pragma once

#include "database/connection.hpp"
#include "frames/chains/address.hpp"

namespace deltaic::frames::chains {

/// Of the column `file`: a listing's columns, and the folder as `source`.
duckdb::LogicalType file_type();

/// Lists the files, stores only the difference, and returns the table, which is named after `origin`.
store::ObjectPtr update_listing(database::Connection& connection, const Address& address,
                                const Address& origin, const ReadOptions& options);

/// The query that gives a listing as the column `file`, from SQL for its rows.
std::string files_query(const Address& address, const std::string& rows);

/// SQL for the column `file`, with this folder as its `source`.
std::string file_at(const std::string& folder);

}  // namespace deltaic::frames::chains
