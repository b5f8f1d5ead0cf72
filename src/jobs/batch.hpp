#pragma once

#include "deltaic/query.hpp"
#include "database/connection.hpp"

namespace deltaic::engine {

/// Reads all of the input into an empty store, and gives the answer over it. Each column's type holds all its
/// values.
std::shared_ptr<Result::Data> batch_answer(Session& session, Query& query, const FollowOptions& options);

/// Writes such an answer to a sink.
void write_answer(Session& session, const Result::Data& answer, const Endpoint& sink);

}  // namespace deltaic::engine
