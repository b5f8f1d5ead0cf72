#pragma once

#include <deque>

#include "connectors/formats/value_target.hpp"
#include "connectors/settings.hpp"
#include "connectors/surroundings.hpp"

namespace deltaic::connectors {

inline constexpr std::size_t kMostColumns = 2000;

/// Sums up the values of one column, to find a type that holds each of them exactly.
class Shape final : public ValueTarget {
 public:
  /// What the values say about how their source writes; each is true if some value can be read only so.
  struct Evidence {
    bool point = false;
    bool comma = false;
    bool day_first = false;
    bool month_first = false;
    /// Some value can be read in two ways.
    bool needs_separator = false;
    bool needs_order = false;
  };

  /// An object with more keys than `most_fields` is taken for a map, and typed JSON.
  Shape(const SourceSettings& settings, std::string name, std::size_t most_fields);

  void scalar(const Scalar& value) override;
  void begin_object() override { seen_ |= kObject; }
  ValueTarget& field(std::string_view key) override;
  void begin_list() override { seen_ |= kList; }
  ValueTarget& element() override;

  const std::string& name() const { return name_; }
  bool has_values() const { return seen_ != 0; }
  bool has_too_many_fields() const { return has_too_many_fields_; }
  /// In the order in which they first came.
  const std::deque<Shape>& fields() const { return fields_; }

  /// Warns if it is text only because the values are of several sorts.
  duckdb::LogicalType type(const Warn& warn) const;
  /// The same for a column of times, which may be given as epoch numbers.
  duckdb::LogicalType time_type() const;
  /// A type of the same sort as `current` that holds as many of the values as one can. It is never text.
  duckdb::LogicalType widen(const duckdb::LogicalType& current, bool adds_fields) const;
  void add_evidence(Evidence& evidence) const;

 private:
  enum Sort : std::uint16_t {
    kBoolean = 1 << 0,
    kInteger = 1 << 1,
    kWideInteger = 1 << 2,
    kReal = 1 << 3,
    kNotFinite = 1 << 4,
    kDate = 1 << 5,
    kTimestamp = 1 << 6,
    kZoned = 1 << 7,
    kText = 1 << 8,
    kObject = 1 << 9,
    kList = 1 << 10,
    kNumbers = kInteger | kWideInteger | kReal | kNotFinite,
    kTimes = kDate | kTimestamp | kZoned,
  };

  Sort classify(std::string_view text, const Scalar& value);
  Sort classify_number(const Number& number, const Scalar& value);
  Sort classify_time(std::string_view text);
  bool saw_only(unsigned sorts) const { return seen_ != 0 && (seen_ & ~sorts) == 0; }
  /// For the numbers among the values, and for the times; none if no one type holds them.
  std::optional<duckdb::LogicalType> type_of_numbers() const;
  std::optional<duckdb::LogicalType> type_of_times() const;

  const SourceSettings& settings_;
  std::string name_;
  std::size_t most_fields_;
  unsigned seen_ = 0;
  Evidence evidence_;
  std::string first_text_;

  std::size_t whole_digits_ = 0;
  std::size_t fraction_digits_ = 0;
  bool has_exponent_ = false;
  bool double_rounds_ = false;
  bool has_nanoseconds_ = false;
  bool epoch_has_nanoseconds_ = false;

  std::deque<Shape> fields_;
  std::unordered_map<std::string, std::size_t> by_lower_name_;
  std::size_t expected_ = 0;
  bool has_too_many_fields_ = false;
  std::unique_ptr<Shape> elements_;
  Discard discard_;
};

}  // namespace deltaic::connectors
