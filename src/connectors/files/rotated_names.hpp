// What the names of files say about their rotation.
#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace deltaic::connectors {

/// `app` of `app.log`, with its folder. The names that a rotation makes start with it.
std::string stem_of(const std::string& path);

/// Whether it ends in `.gz` or `.zst`.
bool has_packed_name(const std::string& path);

/// Where a rotation has put a number or a date in a name. The file may also have been compressed.
enum class Rotation : std::uint8_t {
  kNone,
  /// `app.log.1` or `app.log-20260101`
  kAtEnd,
  /// `app.1.log` or `app-2026-01-01.log`
  kBeforeExtension,
};
Rotation rotation_of(const std::string& live, const std::string& other);

/// Orders the rotated files of one name, oldest first: by when they were written, and then by their names.
std::tuple<std::int64_t, int, std::string> rotation_order(const std::string& path);

/// When a file's bytes last changed, in nanoseconds since 1970; zero if it is gone.
std::int64_t written_at(const std::string& path);

}  // namespace deltaic::connectors
