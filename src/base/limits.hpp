// The most that a store takes. docs/reliability.md lists these beside the limits of sources and of DuckDB.
#pragma once

#include <cstddef>

namespace deltaic::limits {

inline constexpr std::size_t kColumns = 4096;
/// In the row encoding. Parquet and the runs count bytes in 32 bits.
inline constexpr std::size_t kRowBytes = std::size_t{256} << 20;
/// In the query of one view. The time to plan it grows faster than these do.
inline constexpr std::size_t kScans = 1000;
inline constexpr std::size_t kJoins = 200;

}  // namespace deltaic::limits
