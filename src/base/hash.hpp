#pragma once

#include <cstdint>
#include <string_view>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace deltaic {

/// XXH3, whose values are fixed by its specification, so they may be stored.
inline std::uint64_t hash64(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

inline std::uint32_t hash32(std::string_view bytes) {
  return static_cast<std::uint32_t>(hash64(bytes) >> 32);
}

}  // namespace deltaic
