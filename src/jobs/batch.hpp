#pragma once

#include "database/connection.hpp"
#include "deltaic/query.hpp"

namespace deltaic::jobs {

/// Reads all of the input into an empty store, and gives the answer over it. Each column's type holds all its
/// values.
std::shared_ptr<Result::Data> batch_answer(database::Connection& connection, Query& query,
                                           const FollowOptions& options);

/// Writes such an answer to a sink.
void write_answer(database::Connection& connection, const Result::Data& answer, const Endpoint& sink);

}  // namespace deltaic::jobs
