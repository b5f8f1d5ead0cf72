#include <algorithm>
#include <array>
#include <chrono>

#include "connectors/formats/spelling.hpp"
#include "connectors/formats/text_cursor.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::int64_t kSecond = 1'000'000;
constexpr std::int64_t kMinute = 60 * kSecond;
constexpr std::int64_t kHour = 60 * kMinute;
constexpr std::size_t kNanosecondDigits = 9;

std::int64_t microseconds_of(std::chrono::year_month_day date) {
  return std::chrono::microseconds(std::chrono::sys_days(date).time_since_epoch()).count();
}

constexpr std::array<std::string_view, 12> kMonthNames{"january",   "february", "march",    "april",
                                                       "may",       "june",     "july",     "august",
                                                       "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kDayNames{"monday", "tuesday",  "wednesday", "thursday",
                                                    "friday", "saturday", "sunday"};

/// Takes one of the names, or three letters or more of its start. Gives its number from 1, or else zero.
int take_name(TextCursor& in, const auto& names) {
  TextCursor ahead = in;
  const std::string_view word = ahead.letters();
  const auto is_start = [&](std::string_view name) {
    return std::ranges::equal(word, name.substr(0, word.size()),
                              [](char a, char b) { return (a | 0x20) == b; });
  };
  const auto found = word.size() < 3 ? names.end() : std::ranges::find_if(names, is_start);
  if (found == names.end()) return 0;
  in = ahead;
  in.take('.');
  return static_cast<int>(found - names.begin()) + 1;
}

bool set_date(std::string_view year, int month, std::string_view day, Moment& moment) {
  constexpr int kFirstShortYear = 69;
  if ((year.size() != 2 && year.size() != 4) || day.size() > 2) return false;
  const int century = year.size() == 4 ? 0 : value_of(year) < kFirstShortYear ? 2000 : 1900;
  const auto date = std::chrono::year(century + value_of(year)) / month / value_of(day);
  moment.microseconds = microseconds_of(date);
  return date.ok();
}

/// Such as `5 Jan 2026`, `05-Jan-26` and `Monday, January 5, 2026`.
[[gnu::noinline]] bool take_named_date(TextCursor& in, Moment& moment) {
  const auto take_gap = [&] { return (in.take(',') | in.take(' ')) != 0 || in.take('-') || in.take('/'); };
  if (take_name(in, kDayNames) != 0 && !take_gap()) return false;
  int month = take_name(in, kMonthNames);
  if (month != 0) take_gap();
  const std::string_view first = in.digits();
  if (month == 0) {
    in.take('.');
    take_gap();
    month = take_name(in, kMonthNames);
    take_gap();
  } else if (!take_gap()) {
    return false;
  }
  const std::string_view last = in.digits();
  return month != 0 &&
         (first.size() == 4 ? set_date(first, month, last, moment) : set_date(last, month, first, moment));
}

bool take_date(TextCursor& in, std::optional<DateOrder> order, Moment& moment) {
  const TextCursor start = in;
  std::string_view year = in.digits();
  const char mark = in.peek();
  std::string_view month = in.take('-') || in.take('/') || in.take('.') ? in.digits() : "";
  if (year.empty() || month.empty()) return take_named_date(in = start, moment);
  if (!in.take(mark)) return false;
  std::string_view day = in.digits();
  const bool has_short_year = year.size() != 4 && day.size() != 4;
  // More likely a version, such as 2026.1.3 or 1.2.26.
  if (mark == '.' && day.size() != 4 && (year.size() == 1 || month.size() + day.size() < 4)) return false;
  if (month.size() > 2) return false;
  if (year.size() == 4 || (has_short_year && order == DateOrder::kYearFirst))
    return set_date(year, value_of(month), day, moment);
  if (order == DateOrder::kYearFirst || year.size() > 2) return false;
  moment.may_have_year_first = has_short_year && mark == '-' && set_date(year, value_of(month), day, moment);
  std::swap(year, day);
  if (order == DateOrder::kMonthFirst) std::swap(month, day);
  moment.depends_on_order = moment.may_have_year_first || (mark != '.' && value_of(month) != value_of(day));
  return set_date(year, value_of(month), day, moment);
}

bool take_fraction(TextCursor& in, Moment& moment) {
  const std::string_view digits = in.digits();
  if (digits.empty() || digits.find_first_not_of('0', kNanosecondDigits) != std::string_view::npos)
    return false;
  int nanoseconds = value_of(digits.substr(0, kNanosecondDigits));
  for (std::size_t i = digits.size(); i < kNanosecondDigits; ++i) nanoseconds *= 10;
  moment.microseconds += nanoseconds / 1000;
  moment.nanoseconds = nanoseconds % 1000;
  return true;
}

bool take_sixtieths(TextCursor& in, std::int64_t unit, Moment& moment) {
  const std::string_view digits = in.digits();
  if (digits.size() != 2 || digits[0] > '5') return false;
  moment.microseconds += unit * value_of(digits);
  return true;
}

bool take_time(TextCursor& in, Moment& moment) {
  const std::string_view digits = in.digits();
  if (digits.empty() || digits.size() > 2 || !in.take(':') || !take_sixtieths(in, kMinute, moment))
    return false;
  if (in.take(':')) {
    if (!take_sixtieths(in, kSecond, moment)) return false;
    if ((in.take('.') || in.take(',')) && !take_fraction(in, moment)) return false;
  }
  int hours = value_of(digits);
  TextCursor ahead = in;
  // Newer systems write a narrow no-break space.
  if (!ahead.take(' ')) ahead.take("\u202F");
  if (const bool is_pm = ahead.take("PM") || ahead.take("pm");
      is_pm || ahead.take("AM") || ahead.take("am")) {
    in = ahead;
    if (hours == 0 || hours > 12) return false;
    hours = hours % 12 + (is_pm ? 12 : 0);
  }
  moment.microseconds += hours * kHour;
  moment.has_time = true;
  return hours < 24;
}

bool take_zone(TextCursor& in, Moment& moment) {
  moment.has_zone = true;
  in.take(' ');
  if (in.take('Z') || in.take("UTC") || in.take("GMT")) return true;
  const bool is_east = in.take('+');
  if (!is_east && !in.take('-')) return false;
  const std::string_view digits = in.digits();
  if (digits.size() != 2 && digits.size() != 4) return false;
  Moment offset{.microseconds = value_of(digits.substr(0, 2)) * kHour};
  TextCursor minutes(digits.substr(2));
  if (!minutes.at_end() && !take_sixtieths(minutes, kMinute, offset)) return false;
  if (digits.size() == 2 && in.take(':') && !take_sixtieths(in, kMinute, offset)) return false;
  moment.microseconds += is_east ? -offset.microseconds : offset.microseconds;
  return offset.microseconds < 24 * kHour;
}

/// Takes the commonest spelling, as in `2026-01-31 23:59:59`, all at once, and nothing if that is not there.
bool take_usual_start(TextCursor& in, Moment& moment) {
  constexpr std::string_view kPattern = "0000-00-00 00:00:00";
  const std::string_view text = in.rest();
  if (text.size() < kPattern.size() || text[4] != '-' || text[7] != '-' ||
      (text[10] != ' ' && text[10] != 'T') || text[13] != ':' || text[16] != ':')
    return false;
  bool are_digits = true;
  const auto pair = [&](std::size_t at) {
    const auto tens = static_cast<unsigned char>(text[at] - '0');
    const auto ones = static_cast<unsigned char>(text[at + 1] - '0');
    are_digits &= std::max(tens, ones) < 10;
    return 10 * tens + ones;
  };
  const auto date = std::chrono::year(100 * pair(0) + pair(2)) / pair(5) / pair(8);
  const int hours = pair(11);
  const int minutes = pair(14);
  const int seconds = pair(17);
  if (!are_digits || !date.ok() || hours > 23 || std::max(minutes, seconds) > 59) return false;
  moment = {microseconds_of(date) + hours * kHour + minutes * kMinute + seconds * kSecond, 0, true};
  in = TextCursor(text.substr(kPattern.size()));
  return true;
}

}  // namespace

[[gnu::flatten, gnu::hot]] std::optional<Moment> parse_moment(std::string_view text,
                                                              std::optional<DateOrder> order) {
  TextCursor in(text);
  Moment moment;
  if (take_usual_start(in, moment) && (!in.take('.') || take_fraction(in, moment)) &&
      (in.at_end() || take_zone(in, moment)) && in.at_end()) [[likely]]
    return moment;
  in = TextCursor(text);
  moment = {};
  if (!take_date(in, order, moment)) return std::nullopt;
  if ((in.take(", ") || in.take(' ') || in.take('T') || in.take(':')) &&
      !(take_time(in, moment) && (in.at_end() || take_zone(in, moment))))
    return std::nullopt;
  return in.at_end() ? std::optional(moment) : std::nullopt;
}

std::optional<Moment> parse_time_of_day(std::string_view text) {
  TextCursor in(text);
  Moment moment;
  return take_time(in, moment) && in.at_end() ? std::optional(moment) : std::nullopt;
}

std::optional<Moment> from_epoch(const Number& number, std::optional<int> scale) {
  constexpr Int128 kNanosecondsInSecond = 1'000'000'000;
  constexpr Int128 kStartOf1990 = 631'152'000 * kNanosecondsInSecond;
  constexpr Int128 kStartOf2100 = 4'102'444'800 * kNanosecondsInSecond;
  constexpr Int128 kStartOf10000 = 253'402'300'800 * kNanosecondsInSecond;
  // Each unit gives the times of that span three digits more than the last.
  const int guess = 9 - 3 * ((static_cast<int>(number.whole.size()) - 8) / 3);
  const std::optional<Int128> count = number.scaled(scale.value_or(guess));
  if (!count || *count <= -kStartOf10000 || *count >= kStartOf10000) return std::nullopt;
  if (!scale && (guess < 0 || *count < kStartOf1990 || *count >= kStartOf2100)) return std::nullopt;
  const auto nanoseconds = static_cast<int>((*count % 1000 + 1000) % 1000);
  return Moment{static_cast<std::int64_t>((*count - nanoseconds) / 1000), nanoseconds, true};
}

}  // namespace deltaic::connectors
