// Aggregates that are a function of a few sums over their rows. Sums can be added and taken away, so these
// aggregates need no rows kept.
#pragma once

#include "operators/exact_number.hpp"
#include "operators/layout.hpp"

namespace deltaic::operators {

/// The sums of some accumulators, for any number of groups. A group's first integer counts its rows.
class Sums {
 public:
  struct Width {
    std::size_t integers = 1;
    std::size_t reals = 0;
  };

  explicit Sums(Width width, std::size_t groups = 0) : width_(width) { resize(groups); }

  /// New groups start at zero.
  void resize(std::size_t groups) {
    integers_.resize(groups * width_.integers);
    reals_.resize(groups * width_.reals);
  }
  void clear(std::size_t group);

  Int128* integers(std::size_t group) { return integers_.data() + group * width_.integers; }
  ExactNumber* reals(std::size_t group) { return reals_.data() + group * width_.reals; }
  Int128& rows(std::size_t group) { return *integers(group); }

  /// Equal sums give equal bytes.
  void write(std::size_t group, std::string& out);
  /// Adds what `write` wrote, and moves past it.
  void add_stored(std::size_t group, const char*& in, Weight times);

 private:
  Width width_;
  std::vector<Int128> integers_;
  std::vector<ExactNumber> reals_;
};

/// One call of `plan::Method::kLinear`.
class Accumulator {
 public:
  /// Takes its sums at the end of `width`, which it widens. `input` are the columns of batches.
  Accumulator(const plan::Plan& plan, const plan::Call& call, const plan::Columns& input, Sums::Width& width);

  /// Adds each row of the batch to its group.
  void add(const Batch& batch, const std::uint32_t* groups, Sums& sums) const;
  /// Adds one row, which has passed any filter, from the encodings of its arguments.
  void add(std::span<const char* const> arguments, Weight weight, Sums& sums, std::size_t group) const;

  /// Appends the aggregate's value in the row encoding.
  void finish(Sums& sums, std::size_t group, std::string& out) const;
  const duckdb::LogicalType& result_type() const { return result_type_; }
  bool is_average() const { return function_ == plan::Linear::kAverage; }

  /// Takes the sums of the same call over a narrower type, from one first group to another, which is at zero.
  /// Returns whether it can hold them exactly.
  bool take_over(const Accumulator& narrower, Sums& from, Sums& to) const;

 private:
  /// Which sums it keeps after the count of its rows.
  enum class Shape : std::uint8_t { kCount, kInteger, kWideInteger, kBits, kReal, kMoments, kCoMoments };

  template <Shape kShape, class T>
  static void add_value(Int128* integers, ExactNumber* reals, T y, T x, Weight weight);
  template <class Visit>
  void with_shape(Visit visit) const;

  Int128 total(const Int128* integers) const;
  Int128 bits(const Int128* integers) const;
  double average(const Int128* integers) const;
  std::optional<double> statistic(Int128 count, const ExactNumber* reals) const;

  plan::Linear function_;
  Shape shape_ = Shape::kCount;
  duckdb::LogicalType argument_type_;
  duckdb::LogicalType result_type_;
  std::vector<std::size_t> arguments_;
  std::optional<std::size_t> filter_;
  Sums::Width first_;
  Sums::Width end_;
};

}  // namespace deltaic::operators
