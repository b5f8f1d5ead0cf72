#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <thread>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

/// A byte in it stops the server. Threads that already run may get the signal, so it cannot be waited for.
std::array<int, 2> stop_pipe;

void ask_to_stop(int /*signal*/) { [[maybe_unused]] const auto written = write(stop_pipe[1], "", 1); }

void serve_until_signal(Server&& server) {
  if (pipe(stop_pipe.data()) != 0) throw Error("cannot wait for a signal");
  std::signal(SIGPIPE, SIG_IGN);
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, ask_to_stop);
  std::cout << server.greeting() << std::flush;
  const std::jthread stopper([&](const std::stop_token& is_over) {
    const std::stop_callback wake(is_over, [] { ask_to_stop(0); });
    char byte = 0;
    [[maybe_unused]] const auto taken = read(stop_pipe[0], &byte, 1);
    server.stop();
  });
  server.run();
}

/// The token goes by the environment, as any user can see a command's words.
std::vector<std::string> words_for_python(const ServeOptions& options) {
  if (!options.token.empty()) setenv("DELTAIC_TOKEN", options.token.c_str(), 1);
  std::vector<std::string> words{"write=1",
                                 "host=" + options.host,
                                 "port=" + std::to_string(options.port),
                                 "tls_cert=" + options.tls_certificate.string(),
                                 "tls_key=" + options.tls_key.string(),
                                 "max_connections=" + std::to_string(options.most_connections),
                                 "login_timeout=" + std::to_string(options.login_timeout.count()),
                                 "idle_timeout=" + std::to_string(options.idle_timeout.count())};
  if (options.sql_port) words.push_back("sql_port=" + std::to_string(*options.sql_port));
  for (const std::string& host : options.allowed_hosts) words.push_back("allow_hosts=" + host);
  for (const std::filesystem::path& path : options.allowed_paths)
    words.push_back("allow_paths=" + path.string());
  return words;
}

}  // namespace

void serve(const Common& common, const ServeOptions& options,
           const std::vector<std::filesystem::path>& project) {
  if (project.empty()) return serve_until_signal(Server(common.store, options));
  run(common, {.paths = project,
               .afterwards = [&](Store& store) { serve_until_signal(Server(store, options)); },
               .afterwards_in_python = words_for_python(options)});
}

}  // namespace deltaic::cli
