#include "connectors/formats/written_number.hpp"

#include <algorithm>
#include <array>

#include "connectors/formats/text_cursor.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::array<std::string_view, 12> kCurrencySigns{"$", "€", "£",  "¥",   "₹",   "₩",
                                                          "₽", "₺", "R$", "US$", "CHF", "kr"};
/// The last are a no-break space and a narrow one.
constexpr std::array<std::string_view, 5> kGroupMarks{" ", "'", "’", "\u00A0", "\u202F"};

char other_mark(char mark) { return mark == '.' ? ',' : '.'; }

bool take_one_of(TextCursor& in, const auto& words) {
  return std::ranges::any_of(words, [&](std::string_view word) { return in.take(word); });
}

bool take_minus(TextCursor& in) { return in.take('-') || in.take("−"); }

}  // namespace

WrittenNumber read_marks(const Number& number, const Scalar& value, std::optional<char> given,
                         const Spellings& spellings) {
  const char group = number.group_mark();
  if (value.kind == Scalar::Kind::kNumber || (number.separator == 0 && group == 0)) return {number};
  const bool is_open = !given && value.may_have_decimal_comma();
  if (!number.may_be_grouped()) {
    const char separator = number.separator != 0 ? number.separator : other_mark(group);
    if (is_open) return {number, separator};
    if (separator != given.value_or('.')) return {};
    return {number, !given && value.kind == Scalar::Kind::kCell ? '.' : '\0'};
  }
  // Quotes let a decimal comma into a file that commas divide, so 9,500 needs a value that shows a point.
  if (!given && !is_open && value.kind == Scalar::Kind::kCell && number.separator == ',') {
    return {.number = number.as_grouped(),
            .needs_separator = true,
            .is_ambiguous = spellings.decimal_separator != '.'};
  }
  std::optional<char> known = is_open ? spellings.decimal_separator : given.value_or('.');
  const bool has_both = known == Spellings::kBothSeparators;
  if (has_both) known.reset();
  return {.number = !known || known == number.separator ? number : number.as_grouped(),
          .needs_separator = is_open,
          .is_ambiguous = !known && value.may_group_with(number.separator)};
}

std::optional<std::size_t> scale_of_plain_decimal(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  if (text.starts_with('-')) {
    text.remove_prefix(1);
    if (text.find_first_not_of("0.") == text.npos) return std::nullopt;
  }
  const std::size_t point = text.find_first_not_of(kDigits);
  if (point == 0 || point == text.npos || text[point] != '.' || point + 1 == text.size() ||
      (point > 1 && text[0] == '0') || text.find_first_not_of(kDigits, point + 1) != text.npos)
    return std::nullopt;
  return text.size() - point - 1;
}

std::optional<std::string> plain_amount(std::string_view text) {
  const bool has_brackets = text.starts_with('(') && text.ends_with(')');
  TextCursor in(has_brackets ? text.substr(1, text.size() - 2) : text);
  bool is_negative = has_brackets || take_minus(in);
  const bool has_sign_first = take_one_of(in, kCurrencySigns);
  if (has_sign_first) take_one_of(in, kGroupMarks);
  if (!is_negative) is_negative = take_minus(in);
  const std::string_view start = in.digits();
  if (start.empty()) return std::nullopt;
  std::string plain = (is_negative ? "-" : "") + std::string(start);
  for (TextCursor ahead = in; start.size() <= 3 && take_one_of(ahead, kGroupMarks); in = ahead) {
    const std::string_view digits = ahead.digits();
    if (digits.size() != 3) break;
    plain += digits;
  }
  for (char mark = 0; mark = in.peek(), in.take('.') || in.take(',');)
    plain.append(1, mark).append(in.digits());
  if (!is_negative && take_minus(in)) plain.insert(0, "-");
  if (!in.at_end() && !has_sign_first) {
    take_one_of(in, kGroupMarks);
    if (!take_one_of(in, kCurrencySigns)) return std::nullopt;
  }
  return in.at_end() && parse_number(plain) ? std::optional(plain) : std::nullopt;
}

std::optional<std::string> plain_number(std::string_view text) {
  TextCursor in(text);
  take_minus(in);
  if (in.digits().empty() || text.back() < '0' || text.back() > '9' ||
      (text.find(' ') != std::string_view::npos && text.find_first_of(".,") == std::string_view::npos))
    return std::nullopt;
  return plain_amount(text);
}

}  // namespace deltaic::connectors
