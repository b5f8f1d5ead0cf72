// Integers in as few bits as they need, of which any can be read without the others.
//
// Each integer has an offset of `width` bits, low bits first. Integer i is base + i * slope + offset *
// factor, modulo 2^64. So a sequence needs no bits, and times in whole seconds need none for their
// microseconds.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/varint.hpp"

namespace deltaic::store {

/// Reading may touch, but does not use, this many bytes past the packed ones.
inline constexpr std::size_t kPackingPadding = 32;

struct Packing {
  std::uint64_t base = 0;
  std::uint64_t slope = 0;
  std::uint64_t factor = 0;
  std::uint64_t width = 0;

  /// Where among the offsets the word is that holds one, and the integer that it stands for.
  std::uint64_t place_of(std::size_t i) const { return i * width / 8; }
  std::uint64_t value_in(std::uint64_t word, std::size_t i) const {
    const std::uint64_t mask = width < 64 ? (std::uint64_t{1} << width) - 1 : UINT64_MAX;
    return base + i * slope + (word >> i * width % 8 & mask) * factor;
  }
  std::uint64_t bytes_for(std::size_t count) const { return (count * width + 7) / 8; }
};

/// Appends the offsets of at least one value. It leaves other numbers in `values`.
Packing pack(std::span<std::uint64_t> values, std::string& out);

/// Thrown where bytes cannot be what a writer made.
struct Malformed {};

/// Removes so many bytes from the front, and returns their start.
const char* take_bytes(std::string_view& bytes, std::uint64_t count);

class Packed {
 public:
  /// Takes its offsets from the front of `bytes`.
  Packed(const Packing& packing, std::string_view& bytes, std::size_t count);

  std::uint64_t operator[](std::size_t i) const {
    return packing_.value_in(load<std::uint64_t>(offsets_ + packing_.place_of(i)), i);
  }

  /// Gives the low bits of each, with vector instructions where the processor has them.
  template <class Unsigned>
  void unpack(Unsigned* out) const {
    std::size_t i = 0;
    if constexpr (sizeof(Unsigned) >= 4) i = unpack_eights(out);
    // A copy, which the stores cannot change.
    for (const Packed self = *this; i < self.count_; ++i) out[i] = static_cast<Unsigned>(self[i]);
  }

 private:
  /// These return how many they have done.
  std::size_t unpack_eights(std::uint32_t* out) const;
  std::size_t unpack_eights(std::uint64_t* out) const;
  bool suits_vectors() const;

  std::size_t count_;
  Packing packing_;
  const char* offsets_;
};

}  // namespace deltaic::store
