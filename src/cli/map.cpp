#include <unistd.h>

#include <csignal>
#include <iostream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

volatile std::sig_atomic_t map_is_stopping = 0;

/// The first signal lets the finished results be committed, and a second one ends the process.
void stop_map_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int /*signal*/) { map_is_stopping = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

}  // namespace

void map(const Common& common, const MapArguments& arguments) {
  const auto should_stop = [] { return map_is_stopping != 0; };
  Function function = command_function(arguments.command, {arguments.jobs, should_stop});
  function.run = [run = function.run](Work& work) {
    stop_map_on_signals();
    run(work);
  };
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  const auto show = [&](FunctionProgress progress) {
    progress.name = arguments.name;
    if (is_terminal || progress.finished)
      std::cerr << (is_terminal ? "\r" : "") << to_string(progress) << (progress.finished ? "\n" : "");
  };

  Store store = Store::open(common.store);
  store.read_storage(arguments.folder, {.delta = true, .retry_field = arguments.retry ? "result.status" : ""})
      .map("result", std::move(function))
      .select({"file", "result.output", "result.status"})
      .save(arguments.name, {show, [](const std::string& message) { report("warning", message); }});
  const auto failed = store.read_dataset(arguments.name, {}, {}).filter("status <> 0").count();
  if (failed > 0)
    report("warning",
           "the status is not 0 for " + std::to_string(failed) + " of the files; --retry runs those again");
}

}  // namespace deltaic::cli
