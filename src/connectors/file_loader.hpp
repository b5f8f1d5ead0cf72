#pragma once

#include "connectors/input_file.hpp"

namespace deltaic::connectors {

/// Reads all of a source's files, in order, into a new DuckDB table. DuckDB's readers parse them, but as
/// text, and the types come from every value: nothing is rounded, and no key is dropped. Whatever is wrong
/// with a file is an `InputError`.
void load_files(duckdb::Connection& connection, const std::string& table, const Source& source,
                const std::filesystem::path& scratch, const Warn& warn);

}  // namespace deltaic::connectors
