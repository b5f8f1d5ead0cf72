#include "operators/exact_number.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace deltaic::operators {
namespace {

constexpr int kDigitBits = 32;
constexpr Int128 kBase = Int128{1} << kDigitBits;
constexpr std::size_t kNaN = 0;
constexpr std::size_t kInfinity = 1;
constexpr std::size_t kMinusInfinity = 2;

/// The size of a finite double, as `mantissa * 2^exponent`.
struct Parts {
  explicit Parts(double value) {
    constexpr int kFractionBits = 52;
    constexpr int kLeastExponent = -1074;
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const auto biased = static_cast<int>(bits >> kFractionBits & 0x7FF);
    mantissa = (bits & ((1ULL << kFractionBits) - 1)) | std::uint64_t{biased != 0} << kFractionBits;
    exponent = kLeastExponent + std::max(biased - 1, 0);
  }
  std::uint64_t mantissa;
  int exponent;
};

}  // namespace

void ExactNumber::add(double term, std::int64_t times) {
  if (std::isfinite(term)) {
    const Parts parts(term);
    add_scaled(parts.mantissa, parts.exponent, term < 0 ? -times : times);
  } else if (std::isnan(term)) {
    specials_[kNaN] += times;
  } else {
    specials_[term > 0 ? kInfinity : kMinusInfinity] += times;
  }
}

void ExactNumber::add_product(double x, double y, std::int64_t times) {
  if (!std::isfinite(x) || !std::isfinite(y)) {
    add(x * y, times);
    return;
  }
  const Parts a(x);
  const Parts b(y);
  add_scaled(UInt128{a.mantissa} * b.mantissa, a.exponent + b.exponent, (x < 0) != (y < 0) ? -times : times);
}

void ExactNumber::add(const ExactNumber& other, std::int64_t times) {
  for (std::size_t i = 0; i < specials_.size(); ++i) specials_[i] += other.specials_[i] * times;
  if (other.digits_.empty()) return;
  Int128* digit = digits_at(other.lowest_, other.digits_.size());
  for (const Int128 added : other.digits_) *digit++ += added * times;
}

ExactNumber ExactNumber::product(ExactNumber x, ExactNumber y) {
  x.carry();
  y.carry();
  ExactNumber result;
  result.lowest_ = x.lowest_ + y.lowest_;
  result.digits_.resize(x.digits_.size() + y.digits_.size());
  for (std::size_t i = 0; i < x.digits_.size(); ++i) {
    for (std::size_t j = 0; j < y.digits_.size(); ++j) result.digits_[i + j] += x.digits_[i] * y.digits_[j];
  }
  return result;
}

void ExactNumber::add_scaled(UInt128 magnitude, int exponent, std::int64_t times) {
  if (magnitude == 0) return;
  const int shift = exponent & (kDigitBits - 1);
  Int128* digit = digits_at((exponent - shift) / kDigitBits, magnitude >> 64 == 0 ? 3 : 5);
  *digit += Int128{static_cast<std::uint32_t>(magnitude << shift)} * times;
  for (magnitude >>= kDigitBits - shift; magnitude != 0; magnitude >>= kDigitBits) {
    *++digit += Int128{static_cast<std::uint32_t>(magnitude)} * times;
  }
}

Int128* ExactNumber::digits_at(int place, std::size_t count) {
  if (digits_.empty()) lowest_ = place;
  if (place < lowest_) {
    digits_.insert(digits_.begin(), static_cast<std::size_t>(lowest_ - place), 0);
    lowest_ = place;
  }
  const auto first = static_cast<std::size_t>(place - lowest_);
  if (digits_.size() < first + count) digits_.resize(first + count);
  return &digits_[first];
}

void ExactNumber::carry() {
  // Carries towards zero first, which leaves the top digit with the sign of the whole.
  Int128 carried = 0;
  for (std::size_t i = 0; i < digits_.size() || carried != 0; ++i) {
    if (i == digits_.size()) digits_.push_back(0);
    carried += digits_[i];
    digits_[i] = carried % kBase;
    carried /= kBase;
  }
  const auto trim_top = [&] {
    while (!digits_.empty() && digits_.back() == 0) digits_.pop_back();
  };
  trim_top();
  const Int128 sign = !digits_.empty() && digits_.back() < 0 ? -1 : 1;
  for (std::size_t i = 0; i + 1 < digits_.size(); ++i) {
    if (digits_[i] * sign >= 0) continue;
    digits_[i] += sign * kBase;
    digits_[i + 1] -= sign;
  }
  trim_top();
  const auto first = std::ranges::find_if(digits_, [](Int128 digit) { return digit != 0; });
  lowest_ += static_cast<int>(first - digits_.begin());
  digits_.erase(digits_.begin(), first);
}

long double ExactNumber::value() const {
  using Limits = std::numeric_limits<long double>;
  if (specials_[kNaN] != 0 || (specials_[kInfinity] != 0 && specials_[kMinusInfinity] != 0))
    return Limits::quiet_NaN();
  if (!is_finite()) return specials_[kInfinity] != 0 ? Limits::infinity() : -Limits::infinity();
  ExactNumber number = *this;
  number.carry();
  if (number.digits_.empty()) return 0;
  const Int128 sign = number.digits_.back() < 0 ? -1 : 1;
  const std::size_t dropped = number.digits_.size() - std::min<std::size_t>(number.digits_.size(), 3);
  UInt128 top = 0;
  for (std::size_t i = number.digits_.size(); i-- > dropped;)
    top = top << kDigitBits | static_cast<UInt128>(number.digits_[i] * sign);
  // Keeps 64 bits, the last of which says whether anything was cut off.
  const auto cut = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(top >> 64)));
  const bool inexact = dropped > 0 || top >> cut << cut != top;
  const auto mantissa =
      static_cast<long double>(static_cast<std::uint64_t>(top >> cut) | std::uint64_t{inexact});
  return std::ldexp(sign < 0 ? -mantissa : mantissa,
                    cut + kDigitBits * (number.lowest_ + static_cast<int>(dropped)));
}

double ExactNumber::divided_by(std::int64_t count) const {
  const long double sum = value();
  const auto rounded = static_cast<double>(sum);
  return std::isfinite(rounded) ? rounded / static_cast<double>(count)
                                : static_cast<double>(sum / static_cast<long double>(count));
}

void ExactNumber::write(std::string& out) {
  carry();
  append_integer(out, 2 * static_cast<Int128>(digits_.size()) + Int128{!is_finite()});
  for (std::size_t i = 0; !is_finite() && i < specials_.size(); ++i) append_integer(out, specials_[i]);
  if (!digits_.empty()) append_integer(out, lowest_);
  for (const Int128 digit : digits_) append_integer(out, digit);
}

void ExactNumber::add_stored(const char*& in, std::int64_t times) {
  const auto header = static_cast<std::size_t>(decode_integer(in));
  for (std::size_t i = 0; header % 2 == 1 && i < specials_.size(); ++i)
    specials_[i] += decode_integer(in) * times;
  if (header / 2 == 0) return;
  Int128* digit = digits_at(static_cast<int>(decode_integer(in)), header / 2);
  for (std::size_t i = 0; i < header / 2; ++i) digit[i] += Int128{decode_integer(in)} * times;
}

}  // namespace deltaic::operators
