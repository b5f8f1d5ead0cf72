// The most that a store takes. docs/reliability.md lists these beside the limits of sources and of DuckDB.
#pragma once

#include <cstddef>
#include <cstdint>

namespace deltaic::limits {

inline constexpr std::size_t kColumns = 4096;
/// In the row encoding. DuckDB's texts and the runs count bytes in 32 bits.
inline constexpr std::size_t kRowBytes = std::size_t{256} << 20;
/// Of one row that a user gives. Sums of such weights cannot overflow.
inline constexpr std::int64_t kWeight = std::int64_t{1} << 31;
/// In the query of one view. The time to plan it grows faster than these do.
inline constexpr std::size_t kScans = 1000;
inline constexpr std::size_t kJoins = 200;
/// Of a view's recursive CTE. One that goes deeper is taken never to end.
inline constexpr std::uint32_t kLevels = 1'000'000;

}  // namespace deltaic::limits
