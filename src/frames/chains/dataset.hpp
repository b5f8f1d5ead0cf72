// The end of a chain: its rows become a dataset, or are read once.
#pragma once

#include "frames/chains/chain_run.hpp"

namespace deltaic::frames::chains {

/// A chain, as its ends see it.
struct Recipe {
  std::function<Relation(ChainRun&)> run;
  duckdb::case_insensitive_set_t function_columns;
  /// Whether running it writes to the store.
  bool writes = false;
};

/// Returns the dataset's version.
std::uint64_t save_dataset(database::Connection& connection, const Recipe& recipe, const store::Name& name,
                           const RunOptions& options);
/// Leaves the store as it was.
Result read_once(database::Connection& connection, const Recipe& recipe, bool only_count,
                 const RunOptions& options);
void delete_dataset(database::Connection& connection, const store::Name& name);

}  // namespace deltaic::frames::chains
