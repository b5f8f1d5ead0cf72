// What marks a store as the checkpoint of a job, whose user has options and no statements.
#pragma once

#include "store/transaction.hpp"

namespace deltaic::engine {

inline constexpr const char* kQueryNote = "job query";
/// Not empty if the last run was told that its input is complete.
inline constexpr const char* kFinalNote = "job is final";

inline bool is_job(const store::Transaction& transaction) { return !transaction.note(kQueryNote).empty(); }

}  // namespace deltaic::engine
