#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "deltaic/error.hpp"

namespace deltaic {

struct Date {
  int year, month, day;
};

struct Time {
  int hour, minute, second, microsecond;
  /// Seconds east of UTC, for the types that have a time zone.
  std::optional<int> offset;
};

/// Receives a result cell by cell, so that a language binding can make its own values without an Arrow
/// library. Infinite dates come as the ends of the years 1 to 9999, other dates outside those years as text.
class DELTAIC_API CellVisitor {
 public:
  enum class Group : std::uint8_t { kRow, kList, kTuple, kFields };

  virtual ~CellVisitor() = default;

  virtual void null() = 0;
  virtual void boolean(bool value) = 0;
  virtual void integer(std::int64_t value) = 0;
  virtual void large_integer(std::string_view digits) = 0;
  virtual void real(double value) = 0;
  virtual void decimal(std::string_view digits) = 0;
  virtual void text(std::string_view value) = 0;
  virtual void blob(std::string_view bytes) = 0;
  virtual void uuid(std::string_view value) = 0;
  virtual void date(Date date) = 0;
  virtual void time(Time time) = 0;
  virtual void timestamp(Date date, Time time) = 0;
  virtual void interval(int months, int days, std::int64_t microseconds) = 0;
  /// The last `size` values form one. The fields of a struct or a map alternate keys and values.
  virtual void group(Group kind, std::size_t size) = 0;
};

}  // namespace deltaic
