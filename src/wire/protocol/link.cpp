#include "wire/protocol/link.hpp"

#include "wire/protocol/bytes.hpp"

namespace deltaic::wire {
namespace {

constexpr std::size_t kUsualBuffer = 64 << 10;

}  // namespace

Link::Message Link::receive(std::size_t longest, Deadline deadline, bool has_type) {
  const std::size_t head = has_type ? 5 : 4;
  ByteReader in(fill(head, deadline));
  const char type = has_type ? in.number<char>() : '\0';
  const std::size_t length = in.number<std::uint32_t>();
  if (length < 4)
    throw FatalRefusal(state::kProtocolViolation, "a message has the length " + std::to_string(length));
  if (length - 4 > longest) {
    throw FatalRefusal(has_type ? state::kPastLimit : state::kProtocolViolation,
                       "a message has " + std::to_string(length - 4) + " bytes, and the limit is " +
                           std::to_string(longest));
  }
  const std::string_view body = fill(head + length - 4, deadline).substr(head);
  next_ += head + body.size();
  return {type, body};
}

char Link::peek(Deadline deadline) { return fill(1, deadline).front(); }

std::string_view Link::fill(std::size_t count, Deadline deadline) {
  while (end_ - next_ < count) {
    if (next_ > 0) std::copy(in_.data() + next_, in_.data() + end_, in_.data());
    end_ -= std::exchange(next_, 0);
    // It grows with what has come, and not with what a length has promised.
    const std::size_t size = std::max(kUsualBuffer, std::min(count, 2 * end_));
    if (in_.size() != size) in_.resize(size);
    if (size == kUsualBuffer) in_.shrink_to_fit();
    end_ += socket_.read_some({in_.data() + end_, size - end_}, deadline);
  }
  return {in_.data() + next_, count};
}

void Link::flush(std::chrono::steady_clock::duration patience) {
  const std::shared_ptr<void> sending(nullptr, [this](void*) {
    out_.clear();
    if (out_.capacity() > 4 * kUsualBuffer) out_.shrink_to_fit();
  });
  socket_.write(out_, patience);
}

bool Link::is_full() const { return out_.size() >= kUsualBuffer; }

}  // namespace deltaic::wire
