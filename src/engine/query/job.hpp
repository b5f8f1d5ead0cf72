#pragma once

#include "deltaic/query.hpp"
#include "engine/session.hpp"

namespace deltaic::engine {

/// Makes the store hold the query's sources, its continuous table or view, and its sink, and returns the
/// sink. If it is the checkpoint of an earlier run, options may have changed, but another query or input is a
/// `ConflictError`.
store::ObjectId set_up_job(Session& session, Query& query);

/// Call when an input of the job has gained a column. Its output gains those that the query now gives, as by
/// `*`.
void follow_new_columns(Session& session, store::Transaction& transaction);

}  // namespace deltaic::engine
