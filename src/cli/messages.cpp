// What goes to standard error.
#include <unistd.h>

#include <iostream>

#include "commands.hpp"

namespace deltaic::cli {

void show_status(const std::string& line) {
  static bool is_shown = false;
  if (isatty(STDERR_FILENO) == 0 || (line.empty() && !is_shown)) return;
  // The cursor goes back to the start, so that rows on the same terminal write over the line.
  std::cerr << "\r\x1B[K" << line << '\r' << std::flush;
  is_shown = !line.empty();
}

void report(std::string_view label, std::string_view message) {
  std::cout.flush();
  show_status("");
  std::cerr << "deltaic: " << label << ": " << printable(message) << '\n';
}

void warn(const std::string& message) { report("warning", message); }

}  // namespace deltaic::cli
