#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/varint.hpp"

namespace deltaic {

/// One element of an index: encoded bytes with a weight. The bytes start with a key, and `hash` is that
/// key's. Entries are ordered by hash and then by bytes, so those of one key lie together, in order.
struct Entry {
  std::uint32_t hash = 0;
  std::string_view bytes;
  std::int64_t weight = 0;
};

/// Like memcmp, but inline: most entries differ within a word or two.
[[gnu::always_inline]] inline int compare_bytes(std::string_view a, std::string_view b) {
  const std::size_t common = std::min(a.size(), b.size());
  std::uint64_t x = 0;
  std::uint64_t y = 0;
  // Reads overlap, where a loop over the last bytes would end at a point that is hard to predict.
  if (common >= 8) {
    for (std::size_t i = 0; x == y && i < common; i += 8) {
      x = __builtin_bswap64(load<std::uint64_t>(a.data() + std::min(i, common - 8)));
      y = __builtin_bswap64(load<std::uint64_t>(b.data() + std::min(i, common - 8)));
    }
  } else if (common > 0) {
    const auto word = [common](const char* in) -> std::uint64_t {
      const auto four = [in](std::size_t at) -> std::uint64_t {
        return __builtin_bswap32(load<std::uint32_t>(in + at));
      };
      const auto one = [in](std::size_t at) -> std::uint64_t { return static_cast<std::uint8_t>(in[at]); };
      return common >= 4 ? four(0) << 32 | four(common - 4)
                         : one(0) << 16 | one(common / 2) << 8 | one(common - 1);
    };
    x = word(a.data());
    y = word(b.data());
  }
  if (x == y) {
    x = a.size();
    y = b.size();
  }
  return static_cast<int>(x > y) - static_cast<int>(x < y);
}

inline bool starts_with_bytes(std::string_view bytes, std::string_view prefix) {
  return bytes.size() >= prefix.size() && compare_bytes({bytes.data(), prefix.size()}, prefix) == 0;
}

/// Like memcpy, but inline for the short entries that most indexes have. Returns the end of the copy.
inline char* copy_bytes(char* out, std::string_view bytes) {
  const std::size_t size = bytes.size();
  const auto copy_both_ends = [&]<std::size_t kWidth>() {
    std::memcpy(out, bytes.data(), kWidth);
    std::memcpy(out + size - kWidth, bytes.data() + size - kWidth, kWidth);
  };
  if (size > 16) {
    std::memcpy(out, bytes.data(), size);
  } else if (size >= 8) {
    copy_both_ends.operator()<8>();
  } else if (size >= 4) {
    copy_both_ends.operator()<4>();
  } else if (size > 0) {
    out[0] = bytes[0];
    out[size / 2] = bytes[size / 2];
    out[size - 1] = bytes[size - 1];
  }
  return out + size;
}

/// Compares places in an index; weights play no part.
inline int compare(const Entry& a, const Entry& b) {
  if (a.hash != b.hash) return a.hash < b.hash ? -1 : 1;
  return compare_bytes(a.bytes, b.bytes);
}

}  // namespace deltaic
