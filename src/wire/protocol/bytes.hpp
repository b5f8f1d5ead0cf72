// The protocol's integers are big-endian, and its texts end with a zero byte.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "wire/protocol/refusal.hpp"

namespace deltaic::wire {

template <std::integral T>
void put(std::string& out, T value) {
  for (int shift = 8 * (sizeof(T) - 1); shift >= 0; shift -= 8) out += static_cast<char>(value >> shift);
}

/// Anything from a zero byte on is left out.
inline void put_text(std::string& out, std::string_view text) {
  out.append(text.substr(0, text.find('\0'))) += '\0';
}

/// Writes the length of what `write` appends before that. A message's length `counts_itself`.
template <class Write>
void put_sized(std::string& out, Write write, bool counts_itself = false) {
  const std::size_t start = out.size();
  out.append(4, '\0');
  write();
  const std::size_t size = out.size() - start - (counts_itself ? 0 : 4);
  if (size > INT32_MAX) throw Refusal(state::kPastLimit, "a row of over 2 GB cannot be sent");
  for (int i = 0; i < 4; ++i) out[start + i] = static_cast<char>(size >> (24 - 8 * i));
}

/// Appends one message, or nothing if `write` throws.
template <class Write>
void put_message(std::string& out, char type, Write write) {
  const std::size_t start = out.size();
  try {
    put_sized(out += type, write, true);
  } catch (...) {
    out.resize(start);
    throw;
  }
}

inline void put_message(std::string& out, char type) {
  put_message(out, type, [] {});
}

/// Throws a `Refusal` unless it is UTF-8.
std::string_view checked_text(std::string_view text);

/// Bytes that end too early, or too late, are a `Refusal` with the given state.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, const char* state = state::kProtocolViolation)
      : rest_(bytes), state_(state) {}

  std::string_view rest() const { return rest_; }
  std::string_view bytes(std::size_t count) {
    if (count > rest_.size()) throw Refusal(state_, "a message or a value ends too early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  template <std::integral T>
  T number() {
    std::uint64_t value = 0;
    for (const unsigned char byte : bytes(sizeof(T))) value = value << 8 | byte;
    return static_cast<T>(value);
  }
  std::string_view text() {
    const std::string_view found = bytes(rest_.find('\0'));
    bytes(1);
    return checked_text(found);
  }
  /// A length and that many bytes, or none for NULL.
  std::optional<std::string_view> value() {
    const auto size = number<std::uint32_t>();
    return size == UINT32_MAX ? std::nullopt : std::optional(bytes(size));
  }
  void expect_end() const {
    if (!rest_.empty()) throw Refusal(state_, "a message or a value goes on after its end");
  }

 private:
  std::string_view rest_;
  const char* state_;
};

}  // namespace deltaic::wire
