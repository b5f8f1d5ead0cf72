#include "connectors/files/rotated_names.hpp"

#include <chrono>
#include <filesystem>

namespace deltaic::connectors {
namespace {

std::string_view unpacked_name(const std::string& path) {
  return std::string_view(path).substr(0, has_packed_name(path) ? path.rfind('.') : path.size());
}

bool is_stamp(std::string_view text) {
  return text.size() > 1 && text.find_first_of("._-") == 0 && text.find_first_of("0123456789") == 1 &&
         text.find_first_not_of("0123456789._:T-") == std::string_view::npos;
}

/// A small number counts how many rotations ago it was, where a date counts upwards.
int rotations_ago(const std::string& path) {
  constexpr std::size_t kLongestCount = 3;
  const std::string name = std::filesystem::path(unpacked_name(path)).filename();
  const std::size_t last = name.find_last_of("0123456789");
  const std::size_t dot = name.find_last_not_of("0123456789", last);
  const bool counts = dot != std::string::npos && last != std::string::npos && name[dot] == '.' &&
                      last - dot <= kLongestCount;
  return counts ? std::stoi(name.substr(dot + 1, last - dot)) : 0;
}

}  // namespace

std::string stem_of(const std::string& path) { return path.substr(0, path.find('.', path.rfind('/') + 2)); }

bool has_packed_name(const std::string& path) { return path.ends_with(".gz") || path.ends_with(".zst"); }

Rotation rotation_of(const std::string& live, const std::string& other) {
  const std::string_view name = unpacked_name(other);
  if (name.starts_with(live)) return is_stamp(name.substr(live.size())) ? Rotation::kAtEnd : Rotation::kNone;
  const std::string extension = std::filesystem::path(live).extension();
  const std::size_t start = live.size() - extension.size();
  const bool fits =
      name.size() > live.size() && name.starts_with(live.substr(0, start)) && name.ends_with(extension);
  return fits && is_stamp(name.substr(start, name.size() - live.size())) ? Rotation::kBeforeExtension
                                                                         : Rotation::kNone;
}

std::tuple<std::int64_t, int, std::string> rotation_order(const std::string& path) {
  return {written_at(path), -rotations_ago(path), path};
}

std::int64_t written_at(const std::string& path) {
  std::error_code is_gone;
  const auto time = std::chrono::file_clock::to_sys(std::filesystem::last_write_time(path, is_gone));
  return is_gone ? 0 : std::chrono::duration_cast<std::chrono::nanoseconds>(time.time_since_epoch()).count();
}

}  // namespace deltaic::connectors
