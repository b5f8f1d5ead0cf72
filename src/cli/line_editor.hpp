#pragma once

#include <histedit.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace deltaic::cli {

/// Reads lines from the terminal through libedit, with a history and Tab completion.
class LineEditor {
 public:
  /// Gives the words that may stand for one which has been begun.
  using Complete = std::function<std::vector<std::string>(const std::string& start, bool starts_line)>;

  explicit LineEditor(Complete complete);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  struct Input {
    std::optional<std::string> line;
    /// Without a line: Ctrl-C, and not the end of the input.
    bool is_cancelled = false;
  };
  Input read(const char* prompt);

  /// The history is only a convenience, so a file that cannot be written is no error.
  void remember(const std::string& statement);

 private:
  static LineEditor& of(EditLine* editor);
  unsigned char complete_word();
  void tell_history(int operation, auto argument);

  Complete complete_;
  std::filesystem::path file_;
  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
  const char* prompt_ = "";
};

}  // namespace deltaic::cli
