// What `keep_deleted` means when a function runs again. A deleted record's file may be gone, so where the
// function fails on it, its saved result stays. If there is none to keep, the save is refused.
#pragma once

#include <map>

#include "frames/chains/chain_run.hpp"

namespace deltaic::frames::chains {

/// By key, the calls whose failure would cost a deleted record its rows, and the result that may stay.
using KeptResults = std::map<duckdb::uhugeint_t, std::optional<duckdb::Value>>;

/// `calls` are a function's input, with their keys. Only those that the view `due` lists are looked at.
KeptResults find_kept_results(const ChainRun& run, const std::string& column, const Relation& calls,
                              const store::Name& due);

/// The condition on stored results under which they are the successes of deleted records.
std::string is_kept_result(const ChainRun& run, const Relation& calls);

}  // namespace deltaic::frames::chains
