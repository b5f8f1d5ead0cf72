// How messages travel between stores. A frame is the size of its rest in 4 bytes, the XXH3 of its message in
// 8, both little-endian, and then the message, compressed with zstd.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace deltaic::connectors {

using ByteConsumer = std::function<void(std::string_view)>;

std::string to_frame(std::string_view message);

/// Puts frames together again from bytes that come in any pieces.
class FrameReader {
 public:
  explicit FrameReader(ByteConsumer on_message) : on_message_(std::move(on_message)) {}

  /// A frame that is damaged or too large is an `InputError`.
  void add(std::string_view bytes);

 private:
  ByteConsumer on_message_;
  std::string pending_;
};

}  // namespace deltaic::connectors
