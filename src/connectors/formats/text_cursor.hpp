#pragma once

#include <string_view>

namespace deltaic::connectors {

/// Takes a short text apart from the left.
class TextCursor {
 public:
  explicit TextCursor(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }
  bool at_end() const { return rest_.empty(); }
  /// Zero at the end.
  char peek() const { return rest_.empty() ? '\0' : rest_.front(); }

  bool take(char wanted) {
    const bool found = !rest_.empty() && rest_.front() == wanted;
    if (found) rest_.remove_prefix(1);
    return found;
  }
  bool take(std::string_view wanted) {
    const bool found = rest_.starts_with(wanted);
    if (found) rest_.remove_prefix(wanted.size());
    return found;
  }
  std::string_view letters() {
    std::size_t count = 0;
    while (count < rest_.size() && (rest_[count] | 0x20) >= 'a' && (rest_[count] | 0x20) <= 'z') ++count;
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }
  std::string_view digits() {
    std::size_t count = 0;
    while (count < rest_.size() && rest_[count] >= '0' && rest_[count] <= '9') ++count;
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

 private:
  std::string_view rest_;
};

/// Of at most nine digits.
inline int value_of(std::string_view digits) {
  int value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

}  // namespace deltaic::connectors
