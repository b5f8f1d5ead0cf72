// Hands a function its records, and commits its outcomes as they come.
#pragma once

#include "frames/chains/kept_results.hpp"
#include "frames/chains/opened_files.hpp"
#include "frames/chains/stored_results.hpp"

namespace deltaic::frames::chains {

/// A function that has no result yet is taken to be broken if this many of its first calls all fail.
inline constexpr std::uint64_t kTrialCalls = 20;

struct Assignment {
  /// A query for the key and the arguments of each call.
  std::string records;
  StoredResults& results;
  OpenedFiles& opened;
  KeptResults kept;
  /// If not empty, it takes the results that views hold under this.
  std::string likeness;
  /// Whether it takes those of other chains too.
  bool borrows_from_chains = false;
  /// Whether `results` holds no success.
  bool is_on_trial = false;
  /// Whether the saved dataset has rows from other results. A function that only fails must not empty it.
  bool replaces_rows = false;
};

/// A broken function is a `QueryError`, and none of its failures is stored.
void run_function(database::Connection& connection, const Function& function, const Assignment& assignment,
                  FunctionProgress& progress, const RunOptions& options);

}  // namespace deltaic::frames::chains
