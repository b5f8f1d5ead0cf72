#pragma once

#include <cstdint>
#include <string_view>

#include "deltaic/error.hpp"

namespace deltaic::connectors {

/// A place in PostgreSQL's log.
using Lsn = std::uint64_t;

/// Takes a message of the replication protocol apart from the left.
class PgMessage {
 public:
  explicit PgMessage(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }
  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) throw InputError("PostgreSQL has sent a message that is cut off");
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }
  char letter() { return bytes(1)[0]; }
  /// With its highest byte first.
  template <class T>
  T number() {
    T value = 0;
    for (const char byte : bytes(sizeof(T)))
      value = static_cast<T>(value << 8 | static_cast<unsigned char>(byte));
    return value;
  }
  /// Up to a NUL.
  std::string_view name() {
    const std::string_view text = bytes(rest_.find('\0'));
    letter();
    return text;
  }

 private:
  std::string_view rest_;
};

}  // namespace deltaic::connectors
