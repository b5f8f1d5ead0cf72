#pragma once

#include <memory>
#include <string>
#include <string_view>

namespace deltaic::connectors {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool is_utf8(std::string_view bytes);
/// Any bytes as UTF-8, to show a bad record: themselves if they are, and else one character for each.
std::string as_utf8(std::string_view bytes);

/// Turns text in another encoding into UTF-8, a piece at a time.
class Transcoder {
 public:
  /// Throws an `InputError` for a name that iconv does not know.
  explicit Transcoder(const std::string& encoding);

  /// Moves `bytes` to the end of `out`, all but a character that is cut off. False if they are not valid.
  bool convert(std::string& bytes, std::string& out);

 private:
  std::unique_ptr<void, int (*)(void*)> converter_;
};

}  // namespace deltaic::connectors
