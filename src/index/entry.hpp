#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace deltaic {

/// One element of an index: encoded bytes with a weight. The bytes start with a key, and `hash` is that
/// key's. Entries are ordered by hash and then by bytes, so those of one key lie together, in order.
struct Entry {
  std::uint32_t hash = 0;
  std::string_view bytes;
  std::int64_t weight = 0;
};

/// Like memcmp, but inline: most entries differ within a word or two.
inline int compare_bytes(std::string_view a, std::string_view b) {
  const std::size_t common = std::min(a.size(), b.size());
  std::size_t i = 0;
  for (; i + 8 <= common; i += 8) {
    std::uint64_t x = 0;
    std::uint64_t y = 0;
    std::memcpy(&x, a.data() + i, 8);
    std::memcpy(&y, b.data() + i, 8);
    if (x != y) return __builtin_bswap64(x) < __builtin_bswap64(y) ? -1 : 1;
  }
  for (; i < common; ++i) {
    if (a[i] != b[i]) return static_cast<std::uint8_t>(a[i]) < static_cast<std::uint8_t>(b[i]) ? -1 : 1;
  }
  return static_cast<int>(a.size() > b.size()) - static_cast<int>(a.size() < b.size());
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
  } else {
    for (std::size_t i = 0; i < size; ++i) out[i] = bytes[i];
  }
  return out + size;
}

/// Compares places in an index; weights play no part.
inline int compare(const Entry& a, const Entry& b) {
  if (a.hash != b.hash) return a.hash < b.hash ? -1 : 1;
  return compare_bytes(a.bytes, b.bytes);
}

}  // namespace deltaic
