// What marks a store as the checkpoint of a job, whose user has options and no statements.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::views {

inline constexpr const char* kQueryNote = "job query";
/// Not empty if the last run was told that its input is complete.
inline constexpr const char* kFinalNote = "job is final";

/// Of the table or view that holds the query's rows.
inline store::Name output_name() { return {"deltaic", "output"}; }

/// A query may repeat a name, but that table may not.
inline std::vector<std::string> distinct_names(const std::vector<std::string>& names) {
  duckdb::vector<std::string> distinct(names.begin(), names.end());
  duckdb::QueryResult::DeduplicateColumns(distinct);
  return {distinct.begin(), distinct.end()};
}

inline bool is_job(const store::Transaction& transaction) { return !transaction.note(kQueryNote).empty(); }

}  // namespace deltaic::views
