#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "connectors/input_file.hpp"

namespace deltaic::connectors {

/// What the texts of a column may stand for.
struct Spellings {
  /// False for JSON strings, where only dates and times hide in text.
  bool numbers = true;
  /// None when the file could have either.
  std::optional<char> decimal_separator = '.';
};

/// Finds the type that holds every text of a column exactly. Where none does, the column stays text: `007`
/// keeps its zeros, and `01/02/2026` is not guessed to be in January.
class TypeInference {
 public:
  explicit TypeInference(Spellings spellings) : spellings_(spellings) {}

  void observe(std::string_view text);
  bool saw_a_value() const { return seen_ != 0; }
  /// The SQL that converts `column`. Throws an `InputError` for numbers that can be read in two ways.
  std::string conversion(const std::string& column, const std::string& source, const Warn& warn) const;

 private:
  enum Kind : std::uint16_t {
    kInteger = 1 << 0,
    kWideInteger = 1 << 1,
    kPointReal = 1 << 2,
    kCommaReal = 1 << 3,
    kBoolean = 1 << 4,
    kDate = 1 << 5,
    kTimestamp = 1 << 6,
    kNanoseconds = 1 << 7,
    kZoned = 1 << 8,
    kNotFinite = 1 << 9,
    kText = 1 << 10,
  };

  Kind classify(std::string_view text);
  Kind classify_number(std::string_view text);
  static Kind classify_time(std::string_view text);
  bool saw_only(unsigned kinds) const { return seen_ != 0 && (seen_ & ~kinds) == 0; }
  /// Empty for text.
  std::string sql_type() const;

  Spellings spellings_;
  unsigned seen_ = 0;
  std::string first_text_;
  std::string first_real_;
  /// Whether each real so far could be a whole number with a thousands separator.
  bool could_be_grouped_ = true;
  bool double_rounds_ = false;
  bool has_exponent_ = false;
  std::size_t whole_digits_ = 0;
  std::size_t fraction_digits_ = 0;
};

}  // namespace deltaic::connectors
