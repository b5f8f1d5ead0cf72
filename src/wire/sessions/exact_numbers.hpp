// To PostgreSQL's clients, FLOAT has eight bytes, and NUMERIC any scale. DuckDB's have four bytes and three
// places, so the values that drivers store under those names would be rounded.
#pragma once

#include "wire/protocol/types.hpp"

namespace deltaic::wire {

/// Takes such a cast off a parameter that has no other type, and gives it that one in `types`.
std::string with_exact_parameters(std::string_view script, std::vector<Oid>& types);

/// Leaves such a cast of a column that an `INSERT … SELECT` stores to the table, and gives a table's FLOAT
/// column eight bytes.
std::string with_exact_columns(const std::string& script);

}  // namespace deltaic::wire
