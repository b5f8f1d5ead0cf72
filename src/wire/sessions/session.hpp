#pragma once

#include "wire/sessions/client.hpp"

namespace deltaic::wire {

/// Answers the messages of a client that has logged in, until it says that it leaves. Any other end is a
/// `FatalRefusal` or `Disconnected`.
void run_session(Client& client);

}  // namespace deltaic::wire
