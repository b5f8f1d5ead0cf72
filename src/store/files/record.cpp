#include "store/files/record.hpp"

#include <array>

#include "base/varint.hpp"
#include "deltaic/error.hpp"

namespace deltaic::store {
namespace {

[[noreturn]] void fail_as_cut_short() { throw StoreError("a record of the store's catalog is cut short"); }

}  // namespace

void RecordWriter::number(std::uint64_t value) {
  std::array<char, kMaxVarintBytes> buffer{};
  record_.append(buffer.data(), put_varint(buffer.data(), value));
}

void RecordWriter::bytes(std::string_view value) {
  number(value.size());
  record_.append(value);
}

std::uint64_t RecordReader::number() {
  if (rest_.empty()) return 0;
  std::size_t last = 0;
  while (static_cast<std::uint8_t>(rest_[last]) >= 0x80) {
    if (++last == std::min(rest_.size(), kMaxVarintBytes)) fail_as_cut_short();
  }
  const char* in = rest_.data();
  rest_.remove_prefix(last + 1);
  return take_varint(in);
}

std::string_view RecordReader::bytes() {
  const std::uint64_t size = length();
  const std::string_view value = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return value;
}

std::optional<std::uint64_t> RecordReader::optional_number() {
  const std::uint64_t value = number();
  return value == 0 ? std::nullopt : std::optional(value - 1);
}

std::uint64_t RecordReader::length() {
  const std::uint64_t value = number();
  if (value > rest_.size()) fail_as_cut_short();
  return value;
}

}  // namespace deltaic::store
