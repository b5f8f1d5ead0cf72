#include "operators/accumulator.hpp"

#include <duckdb/common/types/hugeint.hpp>

#include "deltaic/error.hpp"
#include "zset/scalar_encoding.hpp"

namespace deltaic::operators {
namespace {

using duckdb::PhysicalType;
using plan::Linear;

constexpr std::size_t kBits = 64;

/// The reals of `kMoments` and `kCoMoments`. As in SQL, y is the first argument and x the second.
enum Moment : std::uint8_t { kY, kYY, kX, kXX, kXY };

void append_null(std::string& out) { out.push_back(static_cast<char>(tag::kNull)); }

void append_double(std::string& out, double value) {
  std::array<char, 1 + sizeof value> bytes;
  out.append(bytes.data(),
             encode_scalar(bytes.data(), std::isnan(value) ? std::numeric_limits<double>::quiet_NaN() : value,
                           false));
}

/// `n * sum(ab) - sum(a) * sum(b)`, which is n squared times the covariance. Nothing is rounded before the
/// subtraction, so nothing is lost to cancellation.
long double spread(Int128 count, const ExactNumber& a, const ExactNumber& b, const ExactNumber& ab) {
  if (!a.is_finite() || !b.is_finite()) return std::numeric_limits<long double>::quiet_NaN();
  ExactNumber difference;
  difference.add(ab, static_cast<std::int64_t>(count));
  difference.add(ExactNumber::product(a, b), -1);
  return difference.value();
}

int scale_of(const duckdb::LogicalType& type) {
  return type.id() == duckdb::LogicalTypeId::DECIMAL ? duckdb::DecimalType::GetScale(type) : 0;
}

}  // namespace

void Sums::clear(std::size_t group) {
  std::fill_n(integers(group), width_.integers, 0);
  std::fill_n(reals(group), width_.reals, ExactNumber());
}

void Sums::write(std::size_t group, std::string& out) {
  const std::size_t start = out.size();
  out.resize(start + width_.integers * kMaxIntegerBytes);
  char* end = &out[start];
  for (const Int128 integer : std::span(integers(group), width_.integers))
    end = encode_wide_integer(end, static_cast<UInt128>(integer), integer < 0);
  out.erase(static_cast<std::size_t>(end - out.data()));
  for (ExactNumber& real : std::span(reals(group), width_.reals)) real.write(out);
}

void Sums::add_stored(std::size_t group, const char*& in, Weight times) {
  for (Int128& integer : std::span(integers(group), width_.integers))
    integer += static_cast<Int128>(decode_wide_integer(in)) * times;
  for (ExactNumber& real : std::span(reals(group), width_.reals)) real.add_stored(in, times);
}

Accumulator::Accumulator(const plan::Plan& plan, const plan::Call& call, const plan::Columns& input,
                         Sums::Width& width)
    : function_(call.linear), result_type_(plan.type(call.result)), first_(width) {
  for (const plan::ColumnId argument : call.arguments)
    arguments_.push_back(plan::position_of(input, argument));
  if (call.filter) filter_ = plan::position_of(input, *call.filter);
  ++width.integers;
  end_ = width;
  if (function_ == Linear::kCount) return;
  argument_type_ = plan.type(call.arguments[0]);
  const auto take = [&](Shape shape, std::size_t integers, std::size_t reals) {
    shape_ = shape;
    end_ = width = {width.integers + integers, width.reals + reals};
  };
  if (function_ >= Linear::kCovarSamp) {
    take(Shape::kCoMoments, 0, kXY + 1);
  } else if (function_ >= Linear::kVarSamp) {
    take(Shape::kMoments, 0, kYY + 1);
  } else if (function_ >= Linear::kBitAnd) {
    take(Shape::kBits, kBits, 0);
  } else if (argument_type_.InternalType() == PhysicalType::DOUBLE) {
    take(Shape::kReal, 0, 1);
  } else if (argument_type_.InternalType() == PhysicalType::INT128) {
    take(Shape::kWideInteger, 2, 0);
  } else {
    take(Shape::kInteger, 1, 0);
  }
}

template <Accumulator::Shape kShape, class T>
void Accumulator::add_value(Int128* integers, ExactNumber* reals, [[maybe_unused]] T y, [[maybe_unused]] T x,
                            Weight weight) {
  integers[0] += weight;
  if constexpr (kShape == Shape::kInteger) {
    integers[1] += Int128{y} * weight;
  } else if constexpr (kShape == Shape::kWideInteger) {
    // The halves are summed apart, so that only a total that really is too large overflows.
    integers[1] += Int128{y.lower} * weight;
    integers[2] += Int128{y.upper} * weight;
  } else if constexpr (kShape == Shape::kBits) {
    for (auto set = static_cast<std::uint64_t>(Int128{y}); set != 0; set &= set - 1)
      integers[1 + std::countr_zero(set)] += weight;
  } else if constexpr (kShape != Shape::kCount) {
    reals[kY].add(y, weight);
    if constexpr (kShape != Shape::kReal) reals[kYY].add_product(y, y, weight);
    if constexpr (kShape == Shape::kCoMoments) {
      reals[kX].add(x, weight);
      reals[kXX].add_product(x, x, weight);
      reals[kXY].add_product(x, y, weight);
    }
  }
}

/// Calls `visit<shape, type of the arguments>()`.
template <class Visit>
void Accumulator::with_shape(Visit visit) const {
  switch (shape_) {
    case Shape::kCount:
      return visit.template operator()<Shape::kCount, bool>();
    case Shape::kWideInteger:
      return visit.template operator()<Shape::kWideInteger, duckdb::hugeint_t>();
    case Shape::kReal:
      return visit.template operator()<Shape::kReal, double>();
    case Shape::kMoments:
      return visit.template operator()<Shape::kMoments, double>();
    case Shape::kCoMoments:
      return visit.template operator()<Shape::kCoMoments, double>();
    default:
      with_scalar_type(argument_type_.InternalType(), [&]<class T>(T) {
        if constexpr (std::is_integral_v<T>) {
          shape_ == Shape::kBits ? visit.template operator()<Shape::kBits, T>()
                                 : visit.template operator()<Shape::kInteger, T>();
        }
      });
  }
}

void Accumulator::add(const Batch& batch, const std::uint32_t* groups, Sums& sums) const {
  std::array<duckdb::UnifiedVectorFormat, 2> columns;
  for (std::size_t i = 0; i < arguments_.size(); ++i)
    batch.rows.data[arguments_[i]].ToUnifiedFormat(columns.at(i));
  const Flags wanted(batch.rows, filter_);
  const std::size_t count = batch.size();
  const std::span given(columns.data(), arguments_.size());
  const bool all_count = wanted.all_set() && std::ranges::all_of(given, [](const auto& column) {
                           return column.validity.GetData() == nullptr;
                         });
  with_shape([&]<Shape kShape, class T>() {
    const auto value = [&](std::size_t argument, std::size_t row) {
      if (kShape == Shape::kCount || (argument == 1 && kShape != Shape::kCoMoments)) return T{};
      return reinterpret_cast<const T*>(columns[argument].data)[columns[argument].sel->get_index(row)];
    };
    for (std::size_t row = 0; row < count; ++row) {
      const auto is_valid = [&](const auto& column) {
        return column.validity.RowIsValid(column.sel->get_index(row));
      };
      if (!all_count && !(wanted[row] && std::ranges::all_of(given, is_valid))) continue;
      add_value<kShape>(sums.integers(groups[row]) + first_.integers, sums.reals(groups[row]) + first_.reals,
                        value(0, row), value(1, row), batch.weights[row]);
    }
  });
}

void Accumulator::add(std::span<const char* const> arguments, Weight weight, Sums& sums,
                      std::size_t group) const {
  if (std::ranges::any_of(arguments,
                          [](const char* in) { return static_cast<std::uint8_t>(*in) == tag::kNull; }))
    return;
  with_shape([&]<Shape kShape, class T>() {
    std::array<T, 2> values{};
    for (std::size_t i = 0; kShape != Shape::kCount && i < arguments.size(); ++i) {
      const char* in = arguments[i];
      values.at(i) = decode_scalar<T>(in);
    }
    add_value<kShape>(sums.integers(group) + first_.integers, sums.reals(group) + first_.reals, values[0],
                      values[1], weight);
  });
}

Int128 Accumulator::total(const Int128* integers) const {
  if (shape_ == Shape::kInteger) return integers[1];
  const Int128 high = integers[2] + (integers[1] >> 64);
  if (high != static_cast<std::int64_t>(high))
    throw QueryError("a sum is too large for " + argument_type_.ToString());
  return static_cast<Int128>(static_cast<UInt128>(high) << 64 | static_cast<std::uint64_t>(integers[1]));
}

bool Accumulator::take_over(const Accumulator& narrower, Sums& from, Sums& to) const {
  constexpr int kDigitBits = 32;
  const Int128* old = from.integers(0) + narrower.first_.integers;
  Int128* integers = to.integers(0) + first_.integers;
  ExactNumber* reals = to.reals(0) + first_.reals;
  if (old[0] == 0) return true;
  const int old_scale = scale_of(narrower.argument_type_);
  if (shape_ == narrower.shape_ && scale_of(argument_type_) == old_scale) {
    std::copy_n(old, end_.integers - first_.integers, integers);
    std::copy_n(from.reals(0) + narrower.first_.reals, end_.reals - first_.reals, reals);
    return true;
  }
  if (narrower.shape_ != Shape::kInteger && narrower.shape_ != Shape::kWideInteger) return false;
  integers[0] = old[0];
  Int128 sum = narrower.total(old);
  if (shape_ == Shape::kReal) {
    // A decimal is a binary fraction once the fives are out of its denominator.
    for (int place = 0; place < old_scale; ++place, sum /= 5) {
      if (sum % 5 != 0) return false;
    }
    for (int exponent = -old_scale; sum != 0; exponent += kDigitBits, sum /= Int128{1} << kDigitBits)
      reals[kY].add(std::ldexp(1.0, exponent), static_cast<std::int64_t>(sum % (Int128{1} << kDigitBits)));
    return true;
  }
  for (int scale = old_scale; scale < scale_of(argument_type_); ++scale) {
    if (__builtin_mul_overflow(sum, 10, &sum)) return false;
  }
  integers[1] = shape_ == Shape::kWideInteger ? Int128{static_cast<std::uint64_t>(sum)} : sum;
  if (shape_ == Shape::kWideInteger) integers[2] = sum >> 64;
  return (shape_ == Shape::kInteger || shape_ == Shape::kWideInteger) &&
         old_scale <= scale_of(argument_type_);
}

Int128 Accumulator::bits(const Int128* integers) const {
  std::uint64_t result = 0;
  for (std::size_t bit = 0; bit < kBits; ++bit) {
    const Int128 rows = integers[1 + bit];
    const bool set = function_ == Linear::kBitXor ? rows % 2 != 0
                                                  : rows >= (function_ == Linear::kBitAnd ? integers[0] : 1);
    result |= std::uint64_t{set} << bit;
  }
  return result_type_.IsUnsigned() ? Int128{result} : Int128{static_cast<std::int64_t>(result)};
}

/// Rounds in the steps that DuckDB does, to give the same bits.
double Accumulator::average(const Int128* integers) const {
  double scale = 1;
  if (argument_type_.id() == duckdb::LogicalTypeId::DECIMAL) {
    scale = duckdb::Hugeint::Cast<double>(
        duckdb::Hugeint::POWERS_OF_TEN[duckdb::DecimalType::GetScale(argument_type_)]);
  }
  if (argument_type_.InternalType() == PhysicalType::INT16)
    return static_cast<double>(total(integers)) / (static_cast<double>(integers[0]) * scale);
  return static_cast<double>(duckdb::Hugeint::Cast<long double>(to_hugeint(total(integers))) /
                             (static_cast<long double>(integers[0]) * scale));
}

std::optional<double> Accumulator::statistic(Int128 count, const ExactNumber* reals) const {
  constexpr long double kNaN = std::numeric_limits<long double>::quiet_NaN();
  const auto n = static_cast<long double>(count);
  const auto yy = [&] { return count > 1 ? spread(count, reals[kY], reals[kY], reals[kYY]) : 0; };
  const auto xx = [&] { return count > 1 ? spread(count, reals[kX], reals[kX], reals[kXX]) : 0; };
  const auto xy = [&] { return spread(count, reals[kX], reals[kY], reals[kXY]); };
  const auto slope = [&] { return xx() != 0 ? xy() / xx() : kNaN; };
  const auto correlation = [&] { return xx() * yy() != 0 ? xy() / std::sqrt(xx() * yy()) : kNaN; };
  const auto when = [](bool defined, long double value) {
    return defined ? std::optional(static_cast<double>(value)) : std::nullopt;
  };
  switch (function_) {
    case Linear::kSum:
      return reals[kY].value();
    case Linear::kAverage:
    case Linear::kRegrAvgY:
    case Linear::kRegrAvgX:
      return reals[function_ == Linear::kRegrAvgX ? kX : kY].divided_by(static_cast<std::int64_t>(count));
    case Linear::kVarSamp:
      return when(count > 1, yy() / (n * (n - 1)));
    case Linear::kVarPop:
      return yy() / (n * n);
    case Linear::kStddevSamp:
      return when(count > 1, std::sqrt(yy() / (n * (n - 1))));
    case Linear::kStddevPop:
      return std::sqrt(yy()) / n;
    case Linear::kSem:
      return std::sqrt(spread(count, reals[kY], reals[kY], reals[kYY]) / n) / n;
    case Linear::kCovarSamp:
      return when(count > 1, xy() / (n * (n - 1)));
    case Linear::kCovarPop:
      return xy() / (n * n);
    case Linear::kCorr:
      return correlation();
    case Linear::kRegrSxx:
      return xx() / n;
    case Linear::kRegrSyy:
      return yy() / n;
    case Linear::kRegrSxy:
      return xy() / n;
    case Linear::kRegrSlope:
      return slope();
    case Linear::kRegrIntercept:
      return when(!std::isnan(slope()), (reals[kY].value() - slope() * reals[kX].value()) / n);
    case Linear::kRegrR2:
      return when(xx() != 0, yy() == 0 ? 1 : correlation() * correlation());
    default:
      fail_internally("an aggregate of integers was given floats");
  }
}

void Accumulator::finish(Sums& sums, std::size_t group, std::string& out) const {
  const Int128* integers = sums.integers(group) + first_.integers;
  if (shape_ == Shape::kCount) {
    append_integer(out, integers[0]);
  } else if (integers[0] == 0) {
    append_null(out);
  } else if (shape_ >= Shape::kReal) {
    const auto value = statistic(integers[0], sums.reals(group) + first_.reals);
    value ? append_double(out, *value) : append_null(out);
  } else if (shape_ == Shape::kBits) {
    append_integer(out, bits(integers));
  } else if (function_ == Linear::kAverage) {
    append_double(out, average(integers));
  } else if (function_ == Linear::kSum) {
    append_integer(out, total(integers));
  } else {
    append_integer(out, Int128{integers[1] >= (function_ == Linear::kBoolAnd ? integers[0] : 1)});
  }
}

}  // namespace deltaic::operators
