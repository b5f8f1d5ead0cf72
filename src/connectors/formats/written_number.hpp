// Which of a number's marks divides its fraction. Inference and decoding both ask here, so they agree.
#pragma once

#include "connectors/contract/spellings.hpp"
#include "connectors/formats/spelling.hpp"
#include "connectors/formats/value_target.hpp"

namespace deltaic::connectors {

struct WrittenNumber {
  /// None if its marks are the wrong ones for its file.
  std::optional<Number> number;
  /// The decimal separator that it shows its source to have, or zero.
  char proves = 0;
  /// Like 1,500, it needs the separator to be known; and whether that is not so.
  bool needs_separator = false;
  bool is_ambiguous = false;
};

/// `number` was parsed from `value`. `given` is the user's decimal separator.
WrittenNumber read_marks(const Number& number, const Scalar& value, std::optional<char> given,
                         const Spellings& spellings);

/// The digits after the point, if a DECIMAL of that scale is spelled exactly as `text`.
std::optional<std::size_t> scale_of_plain_decimal(std::string_view text);

/// The number in an amount as a spreadsheet shows it, without its currency sign, brackets, and spaces or
/// apostrophes between thousands.
std::optional<std::string> plain_amount(std::string_view text);
/// The same where that drops only typography. A plain space may also divide a telephone number, so it counts
/// only before a fraction.
std::optional<std::string> plain_number(std::string_view text);

}  // namespace deltaic::connectors
