// A run that fails leaves nothing but an object that holds its error, until a run of its files succeeds.
#pragma once

#include "projects/run_state.hpp"

namespace deltaic::projects {

/// In a commit of its own. It gives up without a word if the store cannot be written.
void record_failure(RunState& run, const std::string& error);

/// Of the runs whose files this one has taken, or are gone.
void forget_failures(RunState& run);

}  // namespace deltaic::projects
