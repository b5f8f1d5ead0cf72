// Handing records to a function, and committing its results as they come.
#pragma once

#include "deltaic/chain.hpp"
#include "engine/files/stored_results.hpp"

namespace deltaic::engine::chains {

/// `records` is a query for a key and the arguments, in which a key may repeat. What the function has
/// finished is committed even if it throws. `progress` has its name and what it reuses.
void run_function(Session& session, const Function& function, const std::string& records,
                  StoredResults& results, FunctionProgress& progress, const RunOptions& options);

}  // namespace deltaic::engine::chains
