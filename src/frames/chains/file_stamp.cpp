#include "frames/chains/file_stamp.hpp"

#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "base/hash.hpp"

namespace deltaic::frames::chains {

std::chrono::nanoseconds since_epoch(const timespec& time) {
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::string etag_of(const struct stat& status) {
  std::array<char, 64> text{};
  char* end = text.data();
  for (const std::int64_t number : {since_epoch(status.st_mtim).count(), since_epoch(status.st_ctim).count(),
                                    std::int64_t{status.st_size}}) {
    end = std::to_chars(end, text.data() + text.size(), number, 16).ptr;
    *end++ = '-';
  }
  return {text.data(), end - 1};
}

std::string content_digest(const std::string& path) {
  constexpr std::size_t kBytesAtOnce = std::size_t{1} << 16;
  std::error_code unknown;
  if (!std::filesystem::is_regular_file(path, unknown)) return "";
  std::ifstream file(path, std::ios::binary);
  std::string digest;
  std::string piece(kBytesAtOnce, '\0');
  while (file) {
    file.read(piece.data(), std::ssize(piece));
    digest = std::to_string(hash64(digest + piece.substr(0, file.gcount())));
  }
  return digest;
}

}  // namespace deltaic::frames::chains
