#include "connectors/files/spool.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <random>

#include "connectors/contract/uri.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kPipeBytes = 1 << 20;

}  // namespace

Spool::Spool(const std::string& uri)
    : pipe_(uri == kStandardStream ? OpenFile(dup(STDIN_FILENO), "standard input") : OpenFile(uri, O_RDONLY)),
      copy_(open_nameless_file(), pipe_.name()),
      identity_(std::uint64_t{std::random_device()()} << 32 | std::random_device()()),
      buffer_(kPipeBytes, '\0') {}

bool Spool::take_some(int milliseconds) {
  pollfd readable{pipe_.descriptor(), POLLIN, 0};
  if (poll(&readable, 1, milliseconds) <= 0) return false;
  const ssize_t count = read(pipe_.descriptor(), buffer_.data(), buffer_.size());
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return false;
  pipe_.check(count, "read");
  has_ended_ = count == 0;
  copy_.write({buffer_.data(), static_cast<std::size_t>(count)});
  size_ += static_cast<std::uint64_t>(count);
  return true;
}

void Spool::take_what_is_there(std::uint64_t size) {
  // A pipe holds little, so a fast writer gets a moment to fill it again. A steady one must not hold us up.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
  int patience = 0;
  while (!has_ended_ && size_ < size && std::chrono::steady_clock::now() < deadline && take_some(patience))
    patience = 1;
}

void Spool::take_all(const Surroundings& surroundings) {
  while (!has_ended_) {
    surroundings.check_stop();
    take_some(100);
  }
}

void Spool::forget_before([[maybe_unused]] std::uint64_t offset) const {
#ifdef FALLOC_FL_PUNCH_HOLE
  constexpr std::uint64_t kKeptBytes = 1 << 20;
  // Where this fails, the space is only freed later.
  if (offset > kKeptBytes)
    fallocate(copy_.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, kKeptBytes,
              static_cast<off_t>(offset - kKeptBytes));
#endif
}

}  // namespace deltaic::connectors
