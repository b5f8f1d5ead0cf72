// Which column or field a key belongs to.
//
// Letter case does not count, unless one object has had a key in two spellings. SQL cannot tell those twins
// apart, so the later one's name gains a number, as in DuckDB: `t` and `T` become `t` and `T_1`.
#pragma once

#include <span>

#include "connectors/contract/spellings.hpp"

namespace deltaic::connectors {

std::optional<std::size_t> find_key(std::span<const std::string> names, std::string_view key,
                                    const Spellings& spellings);

/// `key`, with a number if `names` has it in any letter case.
std::string unused_name(std::span<const std::string> names, const std::string& key);

/// Whether one could be a slip of the pen for the other.
bool are_near_names(std::string_view first, std::string_view second);

}  // namespace deltaic::connectors
