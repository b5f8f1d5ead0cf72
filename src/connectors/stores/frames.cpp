#include "connectors/stores/frames.hpp"

#include <zstd.h>

#include "base/check.hpp"
#include "base/hash.hpp"
#include "base/varint.hpp"
#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kFrameHead = sizeof(std::uint32_t) + sizeof(std::uint64_t);
constexpr std::size_t kLargestMessage = std::size_t{1} << 30;

[[noreturn]] void refuse_frame() {
  throw InputError("what came is damaged, or is not the changes of a store");
}

}  // namespace

std::string to_frame(std::string_view message) {
  if (message.size() > kLargestMessage) throw InputError("a row of more than 1 GB cannot be sent");
  std::string frame(kFrameHead + ZSTD_compressBound(message.size()), '\0');
  const std::size_t size =
      ZSTD_compress(frame.data() + kFrameHead, frame.size() - kFrameHead, message.data(), message.size(), 1);
  check(ZSTD_isError(size) == 0, "a message could not be compressed");
  put(put(frame.data(), static_cast<std::uint32_t>(size)), hash64(message));
  frame.resize(kFrameHead + size);
  return frame;
}

void FrameReader::add(std::string_view bytes) {
  std::string_view rest = pending_.append(bytes);
  while (rest.size() >= kFrameHead) {
    const auto size = load<std::uint32_t>(rest.data());
    if (size > ZSTD_compressBound(kLargestMessage)) refuse_frame();
    if (rest.size() < kFrameHead + size) break;
    const std::string_view compressed = rest.substr(kFrameHead, size);
    const auto full_size = ZSTD_getFrameContentSize(compressed.data(), compressed.size());
    if (full_size > kLargestMessage) refuse_frame();
    std::string message(full_size, '\0');
    if (ZSTD_decompress(message.data(), message.size(), compressed.data(), compressed.size()) != full_size ||
        hash64(message) != load<std::uint64_t>(rest.data() + sizeof(size))) {
      refuse_frame();
    }
    on_message_(message);
    rest.remove_prefix(kFrameHead + size);
  }
  pending_.erase(0, pending_.size() - rest.size());
}

}  // namespace deltaic::connectors
