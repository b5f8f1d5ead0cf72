#pragma once

#include "database/connection.hpp"
#include "deltaic/result.hpp"

namespace deltaic::database {

/// `CALL reset_watermark`: takes a table's watermark back to what its rows give, and with it those of the
/// continuous tables that follow it. The result has a row for each, which says what stays as it is.
Result reset_watermark(Connection& connection, const store::Name& table);

}  // namespace deltaic::database
