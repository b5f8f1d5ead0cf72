#pragma once

#include <array>
#include <string>
#include <vector>

#include "zset/integer_encoding.hpp"

namespace deltaic::operators {

/// A sum of doubles and of their products, without rounding. So it does not depend on the order of its terms,
/// and taking a term away again leaves no trace. NaNs and infinities are counted apart.
///
/// Stored as integers of the row encoding: the number of digits times two, plus one if any term is not
/// finite; then those three counts, if so; then, if there are digits, the place of the lowest, and the
/// digits.
class ExactNumber {
 public:
  void add(double term, std::int64_t times);
  void add_product(double x, double y, std::int64_t times);
  void add(const ExactNumber& other, std::int64_t times);
  /// Of two finite numbers.
  static ExactNumber product(ExactNumber x, ExactNumber y);

  bool is_finite() const { return specials_ == Specials{}; }
  /// Rounded so that a further cast to double rounds the true value correctly.
  long double value() const;
  /// An average, rounded in the steps that give DuckDB's bits wherever its own sum is exact.
  double divided_by(std::int64_t count) const;

  /// Equal numbers give equal bytes.
  void write(std::string& out);
  /// Adds a number that `write` wrote, and moves past it.
  void add_stored(const char*& in, std::int64_t times);

 private:
  /// How many terms are NaN, infinity and minus infinity.
  using Specials = std::array<std::int64_t, 3>;

  /// Adds `magnitude * 2^exponent * times`.
  void add_scaled(UInt128 magnitude, int exponent, std::int64_t times);
  /// The digits from this place on, of which there are then at least `count`.
  Int128* digits_at(int place, std::size_t count);
  /// Leaves every digit below 2^32 in size and of one sign, and no zero at either end.
  void carry();

  /// The value is the sum of `digits_[i] * 2^(32 * (lowest_ + i))`. Digits have room to put off carrying.
  std::vector<Int128> digits_;
  int lowest_ = 0;
  Specials specials_{};
};

/// Appends an integer in the row encoding.
inline void append_integer(std::string& out, Int128 value) {
  std::array<char, kMaxIntegerBytes> bytes;
  const char* const end = encode_wide_integer(bytes.data(), static_cast<UInt128>(value), value < 0);
  out.append(bytes.data(), static_cast<std::size_t>(end - bytes.data()));
}

}  // namespace deltaic::operators
