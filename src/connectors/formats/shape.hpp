#pragma once

#include <deque>

#include "connectors/contract/settings.hpp"
#include "connectors/contract/surroundings.hpp"
#include "connectors/formats/spelling.hpp"
#include "connectors/formats/value_target.hpp"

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
    /// Some value can be read in two ways; or, like 1.500 between tabs, has a likelier reading.
    bool needs_separator = false;
    bool needs_order = false;
    bool suggests_point = false;
  };

  /// What all the shapes of a source share.
  struct Context {
    const SourceSettings& settings;
    /// Values are read by these.
    Spellings known;
    /// Twins that those lack. Their values have been mixed up, so the records must be shown again.
    std::set<std::string> new_twins;
  };

  /// An object with more keys than `most_fields` is taken for a map, and typed JSON.
  Shape(Context& context, std::string name, std::size_t most_fields);

  void scalar(const Scalar& value) override;
  void begin_object() override;
  ValueTarget& field(std::string_view key) override;
  void begin_list() override { seen_ |= kList; }
  ValueTarget& element() override;

  const std::string& name() const { return name_; }
  bool has_values() const { return seen_ != 0; }
  /// Whether it has had more than cells such as NA, which may be text or stand for NULL.
  bool has_sure_values() const { return (seen_ & ~kMarker) != 0; }
  /// Whether a string was a number and could not be base64.
  bool has_digits_as_text() const { return has_digits_as_text_; }
  bool has_too_many_fields() const { return has_too_many_fields_; }
  /// In the order in which they first came.
  const std::deque<Shape>& fields() const { return fields_; }

  /// With `SQLNULL` for the parts without a value. Warns if it is text although values look like more.
  duckdb::LogicalType type(const Warn& warn) const;
  /// The same for a column of times, which may be given as epoch numbers.
  duckdb::LogicalType time_type() const;
  /// A type of the same sort as `current` that holds as many of the values as one can.
  duckdb::LogicalType widen(const duckdb::LogicalType& current, bool adds_fields, const Warn& warn) const;
  void add_evidence(Evidence& evidence) const;

 private:
  enum Sort : std::uint32_t {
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
    kTimeOfDay = 1 << 11,
    kMarker = 1 << 12,
    /// In a change event, a string that is a plain number.
    kQuotedNumber = 1 << 13,
    kNumbers = kInteger | kWideInteger | kReal | kNotFinite,
    kTimes = kDate | kTimestamp | kZoned,
  };

  Sort classify(std::string_view text, const Scalar& value);
  Sort classify_number(const Number& parsed, const Scalar& value);
  Sort classify_quoted(std::string_view text, const Scalar& value);
  Sort classify_time(std::string_view text);
  void note_text(std::string_view text, const Scalar& value);
  void warn_of_text(const Warn& warn) const;
  bool saw_only(unsigned sorts) const { return has_sure_values() && (seen_ & ~(sorts | kMarker)) == 0; }
  /// For the numbers among the values, and for the times; none if no one type holds them.
  std::optional<duckdb::LogicalType> type_of_numbers() const;
  std::optional<duckdb::LogicalType> type_of_times() const;

  Context& context_;
  const SourceSettings& settings_;
  std::string name_;
  std::size_t most_fields_;
  unsigned seen_ = 0;
  Evidence evidence_;
  std::string first_text_;
  /// A number such as 9,500 in a file with commas, whose source has not shown its decimal separator.
  std::string first_doubtful_;
  /// What every text so far looks like.
  bool texts_are_amounts_ = true;
  bool texts_are_base64_ = true;
  bool has_base64_padding_ = false;
  bool has_digits_as_text_ = false;

  std::size_t whole_digits_ = 0;
  std::size_t fraction_digits_ = 0;
  /// Of quoted numbers: the fewest digits in a fraction, and whether one ended in a zero.
  std::size_t least_fraction_digits_ = SIZE_MAX;
  bool has_trailing_zero_ = false;
  /// Of those that a schema calls strings. A column of decimals sends all its values with one scale.
  std::optional<std::size_t> string_scale_;
  bool has_exponent_ = false;
  bool double_rounds_ = false;
  bool has_nanoseconds_ = false;
  bool epoch_has_nanoseconds_ = false;

  std::deque<Shape> fields_;
  /// By the key in lower case, or for a twin as it is after a NUL.
  std::unordered_map<std::string, std::size_t> by_key_;
  std::uint64_t objects_ = 0;
  /// The last object of the parent that had this field, and how that spelled it.
  std::uint64_t last_object_ = 0;
  std::string last_key_;
  std::size_t expected_ = 0;
  bool has_too_many_fields_ = false;
  std::unique_ptr<Shape> elements_;
  Discard discard_;
};

}  // namespace deltaic::connectors
