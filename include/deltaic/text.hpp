/// Users' text, made safe to put into SQL or onto a terminal.
#pragma once

#include <string>
#include <string_view>

#include "deltaic/error.hpp"

namespace deltaic {

/// One identifier, in double quotes.
DELTAIC_API std::string sql_identifier(std::string_view name);
/// A table's name, where `a.b` is table `b` of schema `a`.
DELTAIC_API std::string sql_table_name(std::string_view name);
DELTAIC_API std::string sql_literal(std::string_view text);

/// Whether its last statement has its semicolon, which is outside any quotes or comment. Also true if it has
/// none.
DELTAIC_API bool is_complete_sql(const std::string& script);

/// `text` with every control character but the line feed written as an escape.
DELTAIC_API std::string printable(std::string_view text);

}  // namespace deltaic
