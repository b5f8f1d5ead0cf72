// `map`, `gen` and `agg`: the step of a chain that calls the user's code.
//
// Rule:  each input row has a key, a digest of its arguments. If one is tied to the record, it is one of that
//        and of the arguments that the record does not answer for. The step's rows are the input joined with
//        the stored results on that key.
// State: the results, and a view of the keys that only one side of that join has. The function runs on
//        those of the input, and those of the results are deleted.
// Cost:  one call for each new key. A retry deletes results first, so no record runs twice.
#pragma once

#include "frames/chains/chain_run.hpp"

namespace deltaic::frames::chains {

struct FunctionStep {
  enum class Kind : std::uint8_t { kMap, kGen, kAgg };

  Kind kind = Kind::kMap;
  std::string column;
  Function function;
  Texts by;
};

Relation apply_function(ChainRun& run, const Relation& input, const FunctionStep& step);

/// Lets the stage's view of what is due take in the results.
void refresh_due(database::Connection& connection, const Stage& stage);

/// Whether `retry_field` names a function's result, and not a column that the chain makes of it later.
bool retries_by_result(const ChainRun& run, const ReadOptions& source);

}  // namespace deltaic::frames::chains
