#pragma once

#include "database/connection.hpp"

namespace deltaic::jobs {

/// Gives the stream and its live dimensions the event times with which the query may be a continuous table,
/// if there are any. Those that have one keep it. A dimension gets one where it can, since an `ASOF` join
/// then waits for it, and the stream only where it must, since no row can be late without.
void choose_event_times(database::Connection& connection, store::Transaction& transaction,
                        const std::string& query, store::ObjectId stream,
                        const std::vector<store::ObjectId>& live_dimensions);

}  // namespace deltaic::jobs
