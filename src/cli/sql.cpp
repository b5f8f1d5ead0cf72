/// The commands that print the rows of queries.
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>

#include "commands.hpp"

namespace deltaic::cli {
namespace {

std::string read_text(std::istream& in, const std::string& name) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ostringstream buffer;
  buffer << in.rdbuf();
  auto text = std::move(buffer).str();
  if (text.find('\0') != std::string::npos) throw InputError(name + " is not UTF-8 text; save it as UTF-8");
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

void run_script(Store& store, const std::string& script, Format format) {
  store.sql(script, {.on_result =
                         [&](const Result& result) {
                           if (result.is_query()) result.write(std::cout, format);
                         },
                     .on_warning = warn});
}

void shell(Store& store, Format format) {
  std::cerr << "Deltaic " DELTAIC_VERSION ". End each statement with a semicolon; Ctrl-D leaves.\n";
  std::string script;
  std::string line;
  while (std::cerr << (script.empty() ? "deltaic> " : "     ... ") && std::getline(std::cin, line)) {
    const auto last = line.find_last_not_of(" \t\r");
    if (last == std::string::npos && script.empty()) continue;
    script.append(line).append("\n");
    if (last == std::string::npos || line[last] != ';') continue;
    try {
      run_script(store, script, format);
    } catch (const Error& error) {
      report("error", error.what());
    }
    script.clear();
  }
  std::cerr << '\n';
}

}  // namespace

std::string read_script(const std::filesystem::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in || std::filesystem::is_directory(file)) {
    throw InputError("cannot read " + file.string() + ": " + std::strerror(in ? EISDIR : errno));
  }
  return read_text(in, file.string());
}

void sql(const Common& common, const std::optional<std::string>& script) {
  auto store = Store::open(common.store);
  const auto format = common.format.value_or(Format::kTable);
  if (!script && isatty(STDIN_FILENO) != 0) return shell(store, format);
  run_script(store, script ? *script : read_text(std::cin, "standard input"), format);
}

void status(const Common& common) {
  Store::open(common.store, {.read_only = true})
      .sql("FROM deltaic_objects() ORDER BY name")
      .write(std::cout, common.format.value_or(Format::kTable));
}

}  // namespace deltaic::cli
