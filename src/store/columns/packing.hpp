// Integers in as few bits as they need, of which any can be read without the others.
//
// Three u64 come first: a base, a slope and a factor. Then a byte has the width, and each integer's offset
// has so many bits, low bits first. Integer i is base + i * slope + offset * factor, modulo 2^64. So a
// sequence needs no bits, and times in whole seconds need none for their microseconds.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/varint.hpp"

namespace deltaic::store {

/// Reading may touch, but does not use, this many bytes past the packed ones.
inline constexpr std::size_t kPackingPadding = 32;

/// Appends at least one value. It leaves other numbers in `values`.
void pack(std::span<std::uint64_t> values, std::string& out);

/// Thrown where bytes cannot be what a writer made.
struct Malformed {};

/// Removes so many bytes from the front, and returns their start.
const char* take_bytes(std::string_view& bytes, std::uint64_t count);

class Packed {
 public:
  /// Takes its own from the front of `bytes`.
  Packed(std::string_view& bytes, std::size_t count);

  std::uint64_t operator[](std::size_t i) const {
    const std::size_t bit = i * width_;
    return base_ + i * slope_ + (load<std::uint64_t>(offsets_ + bit / 8) >> bit % 8 & mask_) * factor_;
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
  std::uint64_t base_;
  std::uint64_t slope_;
  std::uint64_t factor_;
  std::size_t width_;
  std::uint64_t mask_;
  const char* offsets_;
};

}  // namespace deltaic::store
