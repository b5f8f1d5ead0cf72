#pragma once

#include "frames/chains/chain_run.hpp"

namespace deltaic::frames::chains {

/// If a function has no results under `stem`, gives it a copy of those with its likeness that the dataset has
/// for a column or for fields of other names, and of the files that those were made from.
void take_over_results(ChainRun& run, const std::string& stem, const std::string& likeness);

}  // namespace deltaic::frames::chains
