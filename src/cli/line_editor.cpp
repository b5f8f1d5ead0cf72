#include "line_editor.hpp"

#include <algorithm>
#include <clocale>
#include <csignal>
#include <iostream>

#include "deltaic/text.hpp"

namespace deltaic::cli {
namespace {

constexpr int kStatementsRemembered = 1000;
constexpr std::size_t kMostWordsListed = 100;

/// Empty if there is no place for it.
std::filesystem::path history_file() {
  if (const char* chosen = std::getenv("DELTAIC_HISTORY")) return chosen;
  const char* state = std::getenv("XDG_STATE_HOME");
  const char* home = std::getenv("HOME");
  if (state == nullptr && home == nullptr) return {};
  return (state != nullptr ? state : std::filesystem::path(home) / ".local/state") / "deltaic/history";
}

bool continues_a_character(char c) { return (static_cast<unsigned char>(c) & 0xC0) == 0x80; }

bool is_in_word(unsigned char c) { return c >= 0x80 || std::isalnum(c) != 0 || c == '_' || c == '.'; }

std::string common_start(const std::vector<std::string>& words) {
  std::string common = words.front();
  for (const std::string& word : words) {
    auto size = static_cast<std::size_t>(std::ranges::mismatch(common, word).in1 - common.begin());
    while (size > 0 && continues_a_character(common[size])) --size;
    common.resize(size);
  }
  return common;
}

}  // namespace

void LineEditor::tell_history(int operation, auto argument) {
  HistEvent event;
  history(history_.get(), &event, operation, argument);
}

LineEditor::LineEditor(Complete complete) : complete_(std::move(complete)), file_(history_file()) {
  std::setlocale(LC_CTYPE, "");
  // Without a UTF-8 locale, libedit drops every character beyond ASCII.
  if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
  editor_.reset(el_init("deltaic", stdin, stderr, stderr));
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_CLIENTDATA, this);
  el_set(editor_.get(), EL_PROMPT, +[](EditLine* editor) { return of(editor).prompt_; });
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(
      editor_.get(), EL_ADDFN, "complete", "Complete a name",
      +[](EditLine* editor, int /*key*/) { return of(editor).complete_word(); });
  el_set(editor_.get(), EL_BIND, "^I", "complete", nullptr);
  el_source(editor_.get(), nullptr);
  tell_history(H_SETSIZE, kStatementsRemembered);
  tell_history(H_SETUNIQUE, 1);
  tell_history(H_LOAD, file_.c_str());
}

LineEditor& LineEditor::of(EditLine* editor) {
  LineEditor* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  return *self;
}

unsigned char LineEditor::complete_word() {
  const LineInfo* line = el_line(editor_.get());
  const char* first = line->cursor;
  while (first > line->buffer && is_in_word(first[-1])) --first;
  const std::string start(first, line->cursor);
  // Pasted text may be indented with tabs.
  if (start.empty()) return el_insertstr(editor_.get(), "\t") == 0 ? CC_REFRESH : CC_ERROR;
  const std::vector<std::string> words = complete_(start, first == line->buffer);
  if (words.empty()) return CC_REFRESH_BEEP;
  if (const std::string common = common_start(words); common.size() > start.size() || words.size() == 1) {
    el_deletestr(editor_.get(),
                 static_cast<int>(std::ssize(start) - std::ranges::count_if(start, continues_a_character)));
    el_insertstr(editor_.get(), common.c_str());
    return CC_REFRESH;
  }
  std::cerr << '\n';
  for (std::size_t i = 0; i < std::min(words.size(), kMostWordsListed); ++i)
    std::cerr << printable(words[i]) << "  ";
  std::cerr << (words.size() > kMostWordsListed ? "…\n" : "\n");
  return CC_REDISPLAY;
}

LineEditor::Input LineEditor::read(const char* prompt) {
  prompt_ = prompt;
  struct sigaction interrupt{};
  interrupt.sa_handler = [](int) {};
  sigaction(SIGINT, &interrupt, nullptr);
  int size = 0;
  errno = 0;
  if (const char* line = el_gets(editor_.get(), &size)) return {line};
  return {.is_cancelled = size < 0 && errno == EINTR};
}

void LineEditor::remember(const std::string& statement) {
  tell_history(H_ENTER, statement.substr(0, statement.find_last_not_of('\n') + 1).c_str());
  std::error_code ignored;
  create_directories(file_.parent_path(), ignored);
  tell_history(H_SAVE, file_.c_str());
}

}  // namespace deltaic::cli
