#pragma once

#include <cstddef>
#include <functional>

namespace deltaic {

/// Calls `help` on up to `helpers` other threads while this one calls `work`, and waits for the calls that
/// have begun by the time that returns. Neither may throw.
///
/// The threads stay for a moment afterwards, since starting one and warming its allocator costs about as much
/// as a small refresh.
void run_with_helpers(std::size_t helpers, const std::function<void()>& help,
                      const std::function<void()>& work);

}  // namespace deltaic
