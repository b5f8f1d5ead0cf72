#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <iostream>

#include <array>
#include "call_monitor.hpp"
#include "commands.hpp"
#include "job_monitor.hpp"

namespace deltaic::cli {
namespace {

/// Replaces this process with Python. The package's own `deltaic` command says which interpreter that is.
[[noreturn]] void run_python(const Common& common, const RunArguments& arguments) {
  constexpr const char* kProgram = R"(
import sys
try:
    from deltaic._pipeline import main
except ModuleNotFoundError:
    sys.exit(f"deltaic: error: {sys.executable} lacks the deltaic package; install it, or set DELTAIC_PYTHON")
sys.exit(main(*sys.argv[1:])))";
  const char* chosen = std::getenv("DELTAIC_PYTHON");
  constexpr std::array kFormats{"table", "ndjson", "csv"};
  std::vector<std::string> words{
      chosen != nullptr ? chosen : "python3", "-c", kProgram, "store=" + common.store,
      std::string("format=") + kFormats.at(static_cast<std::size_t>(common.format.value_or(Format::kTable)))};
  for (const auto& path : arguments.paths) words.push_back("path=" + path.string());
  for (const auto& [name, file] : arguments.stand_ins)
    words.emplace_back("stand_in=").append(name).append("=").append(file);
  for (const auto& [flag, is_set] : {std::pair{"follow", arguments.follow},
                                     {"dry_run", arguments.dry_run},
                                     {"prune", arguments.prune},
                                     {"force", arguments.force}}) {
    if (is_set) words.push_back(std::string("flag=") + flag);
  }
  words.insert(words.end(), arguments.afterwards_in_python.begin(), arguments.afterwards_in_python.end());
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](auto& word) { return word.data(); });
  execvp(pointers[0], pointers.data());
  throw Error("cannot start " + words[0] + ": " + std::strerror(errno) +
              "; set DELTAIC_PYTHON to an interpreter");
}

}  // namespace

void run(const Common& common, const RunArguments& arguments) {
  if (std::ranges::count(project_files(arguments.paths), ".py", &std::filesystem::path::extension) > 0)
    run_python(common, arguments);
  const auto format = common.format.value_or(Format::kTable);
  auto store = arguments.stand_ins.empty() ? Store::open(common.store) : Store::temporary();
  store.on_warning(warn);
  std::optional<JobMonitor> job;
  std::optional<CallMonitor> call;
  ScriptOptions options{.stand_ins = arguments.stand_ins,
                        .dry_run = arguments.dry_run,
                        .prune = arguments.prune,
                        .force = arguments.force};
  options.on_step = [&](const StepReport& step) {
    const auto write = [&] { print(step, format, std::cout, std::cerr); };
    call ? call->print(write) : write();
  };
  if (arguments.follow) {
    options.follow = job.emplace(false).options();
    std::signal(SIGPIPE, SIG_IGN);
  } else {
    call.emplace(store);
  }
  options.after_commit = [&] {
    call.reset();
    if (arguments.afterwards) arguments.afterwards(store);
  };
  store.run_project(arguments.paths, options);
  call.reset();
  // A program that reads the output must not meet other lines in it.
  if (!arguments.stand_ins.empty()) (format == Format::kTable ? std::cout : std::cerr) << preview(store);
}

}  // namespace deltaic::cli
