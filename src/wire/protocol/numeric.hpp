// A `numeric` in binary: its number of digits in base 10,000, the weight of the first, a sign, its number of
// decimal places, and those digits. Each takes two bytes.
#pragma once

#include <string>
#include <string_view>

#include <duckdb.hpp>

namespace deltaic::wire {

/// Of a sign, digits and a point.
void put_numeric(std::string& out, std::string_view text);
std::string numeric_as_text(std::string_view bytes);

/// A decimal that holds it exactly, and a double for `NaN` and the infinities. With more digits than any
/// decimal has, it stays text, which DuckDB casts to the type of its place.
duckdb::Value numeric_value(std::string_view text);

}  // namespace deltaic::wire
