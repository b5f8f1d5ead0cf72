#pragma once

#include <duckdb/main/extension/extension_loader.hpp>

#include "store/catalog/kind.hpp"

namespace deltaic::sql {

/// Adds the table macros `tumble(table, time, size)`, `hop(table, time, slide, size)` and
/// `session(table, time, gap, keys...)`.
void register_time_windows(duckdb::ExtensionLoader& loader);

/// The aggregates of a time and a gap by which DuckDB runs `session`: the start of the last session among
/// their rows, and the end of the first. A view has an operator for them instead.
inline constexpr const char* kSessionStart = "deltaic_session_start";
inline constexpr const char* kSessionEnd = "deltaic_session_end";

/// Of a bound call of either.
store::Time session_gap(const duckdb::FunctionData& bound);

/// Whether rows at these times, of which the first is not the later one, belong to different sessions.
inline bool are_apart(store::Time first, store::Time second, store::Time gap) {
  return static_cast<std::uint64_t>(second) - static_cast<std::uint64_t>(first) >=
         static_cast<std::uint64_t>(gap);
}

/// The end of a session whose last row is at this time. Past the range of times it is infinite.
inline store::Time session_end(store::Time last, store::Time gap) {
  return std::min(last, store::kEndOfTime - gap) + gap;
}

}  // namespace deltaic::sql
