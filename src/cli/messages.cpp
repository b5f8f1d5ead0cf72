// What goes to standard error.
#include <sys/ioctl.h>
#include <unistd.h>

#include <cmath>
#include <iostream>
#include <mutex>
#include <sstream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

std::recursive_mutex standard_error;

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

/// Whether standard error takes escape sequences.
bool is_terminal() {
  return isatty(STDERR_FILENO) != 0 && !(is_set("TERM") && std::string_view(std::getenv("TERM")) == "dumb");
}

}  // namespace

std::size_t terminal_width() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

std::string short_number(double value) {
  std::ostringstream text;
  text.precision(3);
  for (const char* unit : {"", "k", "M", "G"}) {
    if (value < 999.5 || *unit == 'G') {
      text << (*unit == '\0' ? std::round(value) : value) << unit;
      break;
    }
    value /= 1000;
  }
  return std::move(text).str();
}

void show_status(const std::string& line) {
  const std::scoped_lock lock(standard_error);
  static bool is_shown = false;
  if ((line.empty() && !is_shown) || !is_terminal()) return;
  // The cursor goes back to the start, so that rows on the same terminal write over the line.
  std::cerr << "\r\x1B[K" + line + '\r' << std::flush;
  is_shown = !line.empty();
}

void report(std::string_view label, std::string_view message) {
  const std::scoped_lock lock(standard_error);
  show_status("");
  const bool has_colour = is_terminal() && !is_set("NO_COLOR");
  const char* colour = label == "warning" ? "\x1B[1;33m" : "\x1B[1;31m";
  // DuckDB indents its lists with tabs.
  std::string text(message);
  for (std::size_t tab = 0; (tab = text.find("\n\t", tab)) != std::string::npos;)
    text.replace(tab, 2, "\n  ");
  std::cerr << "deltaic: " << (has_colour ? colour : "") << label << (has_colour ? "\x1B[0m" : "") << ": "
            << printable(text) << '\n';
}

void warn(const std::string& message) { report("warning", message); }

}  // namespace deltaic::cli
