#include <unistd.h>

#include <csignal>
#include <iostream>
#include <thread>

#include "commands.hpp"

namespace deltaic::cli {

void serve(const Common& common, const ServeOptions& options) {
  std::signal(SIGPIPE, SIG_IGN);
  // Every thread inherits the mask, so only the one that waits gets these.
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);

  Server server(common.store, options);
  // A token that was given outlives this run, so it stays out of logs.
  const std::string address = options.token.empty() ? server.address_with_token() : server.address();
  std::cout << "Serving " << printable(common.store) << " at " << address << '\n' << std::flush;
  const std::jthread stopper([&](const std::stop_token& is_over) {
    const std::stop_callback wake(is_over, [] { kill(getpid(), SIGTERM); });
    int received = 0;
    if (!is_over.stop_requested()) sigwait(&stops, &received);
    server.stop();
  });
  server.run();
}

}  // namespace deltaic::cli
