#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace deltaic::connectors {

/// These numbers are stored.
enum class DateOrder : std::uint8_t { kDayFirst, kMonthFirst, kYearFirst };

/// What a source has found out about its input. It is committed with the rows.
struct Spellings {
  /// For `decimal_separator`: each has been seen, so neither settles a number such as 1,500.
  static constexpr char kBothSeparators = '?';

  /// These two are from values that could be read in only one way.
  std::optional<char> decimal_separator;
  std::optional<DateOrder> date_order;
  /// Keys that have shared an object with one that differs only in letter case.
  std::set<std::string, std::less<>> twin_keys;
  /// By column: the numbers of the leaves of its type that have only been NULL.
  std::map<std::string, std::vector<std::uint64_t>> untyped_parts;
  /// The paths of the listed columns and fields that some record has had.
  std::set<std::string> found_columns;
  /// Change events without a schema have written a number as a string that cannot be base64.
  bool has_decimals_as_text = false;
  /// It has read a snapshot and every change event since, so an update must find its row.
  bool has_whole_table = false;
  /// False for a source of release 0.1, which must go on as it began. Its text columns hold Debezium's values
  /// undecoded, its folders add no columns, and its listed columns count as found.
  bool is_complete = true;

  /// The columns that began with nothing but cells such as NA. While one has no type it holds them as text,
  /// and they become NULL if its type is another.
  std::set<std::string> marker_columns;

  bool operator==(const Spellings&) const = default;
};

}  // namespace deltaic::connectors
