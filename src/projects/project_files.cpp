// Finding and reading the files of a project.
#include <algorithm>
#include <cstring>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>
#include "deltaic/pipeline.hpp"

namespace deltaic {
namespace {

namespace fs = std::filesystem;

/// A folder may hold helpers and other scripts, which must not be run to find out.
bool is_marked(const fs::path& program) {
  static const std::regex kMark(R"(\s*@((\w+\.)?step|(deltaic\.)?function)\b)");
  std::ifstream in(program);
  for (std::string line; std::getline(in, line);) {
    if (std::regex_search(line, kMark, std::regex_constants::match_continuous)) return true;
  }
  return false;
}

std::vector<fs::path> files_in(const fs::path& folder) try {
  std::vector<fs::path> files;
  for (auto entry = fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink);
       entry != fs::end(entry); ++entry) {
    const fs::path& path = entry->path();
    if (path.filename().string().starts_with('.') || (entry->is_directory() && exists(path / "pyvenv.cfg"))) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory() &&
               (path.extension() == ".sql" || (path.extension() == ".py" && is_marked(path)))) {
      files.push_back(path.lexically_normal());
    }
  }
  if (files.empty()) throw InputError(folder.string() + " has no .sql file, and no .py file with a @step");
  std::ranges::sort(files);
  return files;
} catch (const fs::filesystem_error& error) {
  throw InputError("cannot list " + folder.string() + ": " + error.code().message());
}

}  // namespace

std::vector<fs::path> project_files(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  std::set<fs::path> seen;
  for (const fs::path& path : paths) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    if (error) throw InputError("cannot read " + path.string() + ": " + error.message());
    for (const fs::path& file : is_directory(status) ? files_in(path) : std::vector{path}) {
      const fs::path real = fs::canonical(file, error);
      if (seen.insert(error ? file : real).second) files.push_back(file);
    }
  }
  return files;
}

std::string read_script(std::istream& in, const std::string& name) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  std::ostringstream buffer;
  buffer << in.rdbuf();
  auto text = std::move(buffer).str();
  if (text.find('\0') != std::string::npos) throw InputError(name + " is not UTF-8 text; save it as UTF-8");
  return text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text;
}

std::string read_script(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  if (!in || fs::is_directory(file))
    throw InputError("cannot read " + file.string() + ": " + std::strerror(in ? EISDIR : errno));
  return read_script(in, file.string());
}

}  // namespace deltaic
