// `command_function`: a program as the function of a chain.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <list>

#include "deltaic/function.hpp"
#include "frames/chains/program_files.hpp"

namespace deltaic {
namespace frames::chains {
namespace {

/// No argument can hold this byte, so within a word it marks where the file goes.
constexpr char kFileMark = '\0';
constexpr std::size_t kLongestOutput = std::size_t{256} << 20;

[[noreturn]] void refuse_command(const std::string& why) {
  throw InputError("the command " + why +
                   ". It runs without a shell; for one, write: sh -c '... \"$1\"' sh {}");
}

/// A `{}` in quotes is only text unless it is the whole word, since it may be part of a script.
std::vector<std::string> split_command(const std::string& command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    const char next = i + 1 < command.size() ? command[i + 1] : '\0';
    if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (c == '\\' && next != 0 &&
               (quote == 0 || (quote == '"' && std::strchr("\"\\$`", next) != nullptr))) {
      words.back() += command[++i];
    } else if (quote == 0 && c == '{' && next == '}') {
      words.back() += kFileMark;
      ++i;
    } else if (c == kFileMark || (quote == 0 && std::strchr("|&;<>`$", c) != nullptr)) {
      refuse_command(std::string("has a bare ") + c);
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) refuse_command("has a quote that does not end");
  std::ranges::replace(words, std::string("{}"), std::string(1, kFileMark));
  if (std::ranges::none_of(words,
                           [](const std::string& word) { return word.find(kFileMark) != std::string::npos; }))
    refuse_command("needs {} outside quotes, where the file's name goes");
  return words;
}

/// One running program. Destroying it kills the program.
class Job {
 public:
  Job(std::uint64_t record, std::vector<std::string> words, const std::string& file) : record_(record) {
    std::vector<char*> arguments;
    for (std::string& word : words) {
      word = duckdb::StringUtil::Replace(word, std::string(1, kFileMark), file);
      arguments.push_back(word.data());
    }
    arguments.push_back(nullptr);
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_start(words[0], errno);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    const int error = posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    pipe_ = ends[0];
    if (error == 0) return;
    close(pipe_);
    fail_to_start(words[0], error);
  }
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  ~Job() {
    if (pipe_ >= 0) close(pipe_);
    if (!status_ && kill(process_, SIGKILL) == 0) waitpid(process_, nullptr, 0);
  }

  /// Negative once the output has ended.
  int pipe() const { return pipe_; }

  void read_output() {
    std::array<char, 1 << 16> buffer;
    const ssize_t size = read(pipe_, buffer.data(), buffer.size());
    if (size > 0) output_.append(buffer.data(), size);
    if (output_.size() > kLongestOutput) kill(process_, SIGKILL);
    if (size == 0 || (size < 0 && errno != EINTR) || output_.size() > kLongestOutput)
      close(std::exchange(pipe_, -1));
  }

  bool has_ended() {
    if (pipe_ >= 0 || status_) return status_.has_value();
    int status = 0;
    const pid_t ended = waitpid(process_, &status, WNOHANG);
    if (ended != 0) status_ = status;
    if (ended < 0)
      throw Error("cannot learn how the command ended: " + std::generic_category().message(errno));
    return status_.has_value();
  }

  bool was_killed() const { return WIFSIGNALED(*status_); }

  void report(Work& work) const {
    if (output_.size() > kLongestOutput) return work.fail(record_, "the command printed more than 256 MiB");
    if (was_killed())
      return work.fail(record_, std::string("the command died: ") + strsignal(WTERMSIG(*status_)));
    work.succeed(record_, [&](CellVisitor& visitor) {
      visitor.text("output");
      visitor.text(output_);
      visitor.text("status");
      visitor.integer(WEXITSTATUS(*status_));
      visitor.group(CellVisitor::Group::kFields, 4);
    });
  }

 private:
  [[noreturn]] static void fail_to_start(const std::string& program, int error) {
    throw InputError("cannot start " + program + ": " + std::generic_category().message(error));
  }

  std::uint64_t record_;
  pid_t process_ = 0;
  int pipe_ = -1;
  std::string output_;
  std::optional<int> status_;
};

/// Waits a little for output, and reports the jobs that have ended.
void tend(std::list<Job>& jobs, Work& work, const CommandOptions& options) {
  std::vector<pollfd> pipes;
  for (const Job& job : jobs) pipes.push_back({.fd = job.pipe(), .events = POLLIN});
  const bool one_is_ending = std::ranges::any_of(pipes, [](const pollfd& pipe) { return pipe.fd < 0; });
  poll(pipes.data(), pipes.size(), one_is_ending ? 1 : 50);
  auto pipe = pipes.begin();
  for (auto job = jobs.begin(); job != jobs.end(); ++pipe) {
    if (pipe->revents != 0) job->read_output();
    const bool has_ended = job->has_ended();
    // Ctrl-C also reaches the programs, so what they did after it is no result.
    if (options.should_stop && options.should_stop())
      throw Interrupted("interrupted; the finished results are kept");
    if (has_ended) job->report(work);
    job = has_ended ? jobs.erase(job) : std::next(job);
  }
  work.keep_up();
}

void run_commands(Work& work, const std::vector<std::string>& words, const CommandOptions& options) {
  std::list<Job> jobs;
  while (const auto records = work.next()) {
    for (const auto& record : records->fetchall()) {
      while (jobs.size() >= options.jobs) tend(jobs, work, options);
      jobs.emplace_back(std::get<std::int64_t>(record[0]), words,
                        std::get<std::string>(record[1]) + '/' + std::get<std::string>(record[2]));
    }
  }
  while (!jobs.empty()) tend(jobs, work, options);
}

}  // namespace
}  // namespace frames::chains

Function command_function(const std::string& command, const CommandOptions& options) {
  if (options.jobs == 0) throw InputError("a command needs at least one job");
  const std::vector<std::string> words = frames::chains::split_command(command);
  Function function{.parameters = {{"file.source"}, {"file.path"}},
                    .type = "STRUCT(output VARCHAR, status INTEGER)",
                    .run = [=](Work& work) { frames::chains::run_commands(work, words, options); }};
  for (const std::string& word : words) function.code += std::to_string(word.size()) + ':' + word;
  function.identify = [words, code = function.code] {
    return Function::Identity{code + ' ' + frames::chains::digest_of_program(words)};
  };
  return function;
}

}  // namespace deltaic
