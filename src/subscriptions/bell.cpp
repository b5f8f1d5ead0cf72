#include "subscriptions/bell.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>
#include <system_error>

#include "deltaic/error.hpp"

namespace deltaic::subscriptions {

Bell::Bell() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) throw Error("cannot wait for commits: " + std::generic_category().message(errno));
}

Bell::~Bell() { close(descriptor_); }

void Bell::ring() const { eventfd_write(descriptor_, 1); }

void Bell::clear() const {
  eventfd_t rings = 0;
  eventfd_read(descriptor_, &rings);
}

bool Bell::wait(std::optional<std::chrono::duration<double>> timeout, int other) const {
  std::array<pollfd, 2> awaited{{{descriptor_, POLLIN, 0}, {other, POLLIN, 0}}};
  const double milliseconds =
      timeout ? std::clamp<double>(std::ceil(timeout->count() * 1000), 0, INT_MAX) : -1;
  return poll(awaited.data(), awaited.size(), static_cast<int>(milliseconds)) > 0;
}

}  // namespace deltaic::subscriptions
