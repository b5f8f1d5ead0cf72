#pragma once

#include <source_location>
#include <string_view>

namespace deltaic {

/// Throws an `Error` that reports a fault in Deltaic itself. Users' mistakes have their own error classes.
[[noreturn]] void fail_internally(std::string_view what,
                                  std::source_location where = std::source_location::current());

inline void check(bool holds, std::string_view what,
                  std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]] {
    fail_internally(what, where);
  }
}

}  // namespace deltaic
