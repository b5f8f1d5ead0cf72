#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>

#include "call_monitor.hpp"
#include "commands.hpp"
#include "job_monitor.hpp"

namespace deltaic::cli {
namespace {

/// Replaces this process with Python. The package's own `deltaic` command says which interpreter that is.
[[noreturn]] void run_python(const Common& common, const std::filesystem::path& pipeline,
                             const std::map<std::string, std::string>& stand_ins, bool follow) {
  constexpr const char* kProgram = R"(
import sys
try:
    from deltaic._pipeline import main
except ModuleNotFoundError:
    sys.exit(f"deltaic: error: {sys.executable} lacks the deltaic package; install it, or set DELTAIC_PYTHON")
sys.exit(main(*sys.argv[1:])))";
  const char* chosen = std::getenv("DELTAIC_PYTHON");
  std::vector<std::string> words{chosen != nullptr ? chosen : "python3",
                                 "-c",
                                 kProgram,
                                 pipeline,
                                 common.store,
                                 follow ? "follow" : "once"};
  for (const auto& [name, file] : stand_ins) words.emplace_back(name).append("=").append(file);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](auto& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  throw Error("cannot start " + words[0] + ": " + std::strerror(errno) +
              "; set DELTAIC_PYTHON to an interpreter");
}

}  // namespace

void run(const Common& common, const std::filesystem::path& pipeline,
         const std::map<std::string, std::string>& stand_ins, bool follow) {
  if (pipeline.extension() == ".py" && is_regular_file(pipeline))
    run_python(common, pipeline, stand_ins, follow);
  const auto script = read_script(pipeline);
  const auto format = common.format.value_or(Format::kTable);
  // A program that reads the rows must not meet other lines among them.
  auto& log = format == Format::kTable ? std::cout : std::cerr;
  auto store = stand_ins.empty() ? Store::open(common.store) : Store::temporary();
  store.on_warning(warn);
  std::optional<JobMonitor> job;
  std::optional<CallMonitor> call;
  const auto print = [&](const std::function<void()>& write) { call ? call->print(write) : write(); };
  ScriptOptions options{
      .stand_ins = stand_ins,
      .on_step = [&](const StepReport& step) { print([&] { log << to_string(step) + '\n'
                                                               << std::flush; }); },
      .on_rows = [&](const Result& rows) { print([&] { rows.write(std::cout, format); }); }};
  if (follow) {
    options.follow = job.emplace(false).options();
    std::signal(SIGPIPE, SIG_IGN);
  } else {
    call.emplace(store);
  }
  store.run(script, options);
  call.reset();
  if (!stand_ins.empty()) log << preview(store);
}

}  // namespace deltaic::cli
