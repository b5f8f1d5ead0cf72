#pragma once

#include <string>
#include <string_view>

namespace deltaic::connectors {

/// Appends one line of a JSON formatter. That writes `NaN` and the infinities bare, as DuckDB does, which
/// browsers and most servers take for no JSON. Here they go in quotes.
void append_strict_json(std::string_view json, std::string& out);

}  // namespace deltaic::connectors
