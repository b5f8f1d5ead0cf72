// Follows event time through expressions.
#pragma once

#include <map>

#include "plan/builder.hpp"

namespace deltaic::plan {

/// A closed range of microseconds.
struct Span {
  store::Time low = 0;
  store::Time high = 0;

  Span operator+(const Span& other) const { return {low + other.low, high + other.high}; }
  Span operator-(const Span& other) const { return {low - other.high, high - other.low}; }
  Span covering(const Span& other) const { return {std::min(low, other.low), std::max(high, other.high)}; }
};

/// What is known of a value that follows event time. Spans count from an *anchor*: a time that each row of a
/// node has, though no column need hold it.
struct Trace {
  /// The value less the anchor.
  Span offset;
  Frontier frontier;
  /// The value is exactly `shift` past this column.
  std::optional<ColumnId> twin;
  store::Time shift = 0;
  /// The column that it was computed from, in the nearest node below that keeps state.
  ColumnId source = 0;
};

using Traces = std::map<ColumnId, Trace>;

/// The range of `a - b` within one row.
Span difference(const Trace& a, const Trace& b);

class Tracer {
 public:
  explicit Tracer(Builder& build);

  /// Nothing unless the value stays within a bounded distance of a traced column.
  std::optional<Trace> trace(const duckdb::Expression& expression, const Traces& columns) const;
  /// The same for the elements of `range` or `generate_series` between two traced times.
  std::optional<Trace> trace_elements(const duckdb::Expression& list, const Traces& columns) const;

  /// The frontier moved by a fixed time, as one of this type.
  Frontier shifted(const Frontier& frontier, store::Time by, const duckdb::LogicalType& type) const;

 private:
  using Function = duckdb::BoundFunctionExpression;
  std::optional<Trace> through_shift(const Function& call, std::size_t operand, Trace from) const;
  Trace through_any(const Function& call, const Trace& from, Span moves) const;
  std::optional<Trace> through_bucket(const Function& call, std::size_t operand, Trace from) const;
  std::optional<Trace> through_cast(const Function& call, std::size_t operand, Trace from) const;
  Frontier held_before_setbacks(const Frontier& frontier) const;
  /// The most by which a zone's clocks have changed at once.
  store::Time slack_in(const std::string& zone) const;
  bool follows_local_clock(const duckdb::LogicalType& type) const;

  Builder& build_;
  std::string zone_;
  bool in_utc_ = false;
  /// False in the zones whose clocks go back over the start of an hour.
  bool hours_come_in_order_ = true;
};

}  // namespace deltaic::plan
