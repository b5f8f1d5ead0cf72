#pragma once

#include "database/connection.hpp"
#include "deltaic/query.hpp"

namespace deltaic::jobs {

/// Makes the store hold the query's sources, its continuous table or view, and its sink, and returns the
/// sink. If it is the checkpoint of an earlier run, options may have changed, but another query or input is a
/// `ConflictError`.
store::ObjectId set_up_job(database::Connection& connection, Query& query);

}  // namespace deltaic::jobs
