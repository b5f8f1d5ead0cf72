// `deltaic sql` on a terminal.
#include <histedit.h>

#include <clocale>
#include <csignal>
#include <iostream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

constexpr int kStatementsRemembered = 1000;

constexpr const char* kShellHelp =
    R"(End each statement with a semicolon. Ctrl-C drops or stops one, and Ctrl-D leaves.
  CREATE MATERIALIZED VIEW v AS SELECT ...;    REFRESH;    EXPLAIN INCREMENTAL v;
  .status   the store's objects       .graph   which reads which       .quit
)";

/// Empty if there is no place for it.
std::filesystem::path history_file() {
  if (const char* chosen = std::getenv("DELTAIC_HISTORY")) return chosen;
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  if (state == nullptr && home == nullptr) return {};
  return (state != nullptr ? state : std::filesystem::path(home) / ".local/state") / "deltaic/history";
}

class LineEditor {
 public:
  LineEditor() {
    std::setlocale(LC_CTYPE, "");
    // Without a UTF-8 locale, libedit drops every character beyond ASCII.
    if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
    editor_.reset(el_init("deltaic", stdin, stderr, stderr));
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_CLIENTDATA, this);
    el_set(
        editor_.get(), EL_PROMPT, +[](EditLine* editor) {
          LineEditor* self = nullptr;
          el_get(editor, EL_CLIENTDATA, &self);
          return self->prompt_;
        });
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_source(editor_.get(), nullptr);
    tell_history(H_SETSIZE, kStatementsRemembered);
    tell_history(H_SETUNIQUE, 1);
    tell_history(H_LOAD, file_.c_str());
  }

  struct Input {
    std::optional<std::string> line;
    /// Without a line: Ctrl-C, and not the end of the input.
    bool is_cancelled = false;
  };
  Input read(const char* prompt) {
    prompt_ = prompt;
    struct sigaction interrupt{};
    interrupt.sa_handler = [](int) {};
    sigaction(SIGINT, &interrupt, nullptr);
    int size = 0;
    errno = 0;
    if (const char* line = el_gets(editor_.get(), &size)) return {line};
    return {.is_cancelled = size < 0 && errno == EINTR};
  }

  /// The history is only a convenience, so a file that cannot be written is no error.
  void remember(const std::string& statement) {
    tell_history(H_ENTER, statement.substr(0, statement.find_last_not_of('\n') + 1).c_str());
    std::error_code ignored;
    create_directories(file_.parent_path(), ignored);
    tell_history(H_SAVE, file_.c_str());
  }

 private:
  void tell_history(int operation, auto argument) {
    HistEvent event;
    history(history_.get(), &event, operation, argument);
  }

  std::filesystem::path file_ = history_file();
  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
  const char* prompt_ = "";
};

/// False for the command that leaves.
bool run_dot_command(Store& store, const std::string& line, Format format) {
  const std::string command = line.substr(0, line.find_first_of(" ;\n"));
  if (command == ".status" || command == ".tables") {
    list_objects(store, format);
  } else if (command == ".graph") {
    std::cout << store.graph();
  } else if (command != ".quit" && command != ".exit") {
    std::cerr << kShellHelp;
  }
  return command != ".quit" && command != ".exit";
}

}  // namespace

void shell(Store& store, Format format) {
  std::cerr << "Deltaic " DELTAIC_VERSION ". End each statement with a semicolon; .help says more.\n";
  LineEditor editor;
  std::string script;
  while (std::cout.flush()) {
    const auto [line, is_cancelled] = editor.read(script.empty() ? "deltaic> " : "     ... ");
    if (!line) {
      std::cerr << '\n';
      if (!is_cancelled) break;
      script.clear();
      continue;
    }
    const bool is_command = script.empty() && line->starts_with('.');
    script += *line;
    if (!is_command && !is_complete_sql(script)) continue;
    if (script.find_first_not_of(" \t\n") != std::string::npos) editor.remember(script);
    try {
      if (is_command && !run_dot_command(store, script, format)) return;
      if (!is_command) run_script(store, script, format, true);
    } catch (const Error& error) {
      report("error", error.what());
    }
    script.clear();
  }
  if (!script.empty()) warn("the last statement had no semicolon, and was not run");
}

}  // namespace deltaic::cli
