#include "frames/chains/program_files.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include "frames/chains/file_stamp.hpp"

namespace deltaic::frames::chains {
namespace {

using std::filesystem::path;

constexpr std::array kScriptEndings{".awk", ".bash", ".jq", ".js",  ".lua", ".php", ".pl",
                                    ".py",  ".R",    ".rb", ".sed", ".sh",  ".sql"};
constexpr const char* kBetweenNames = " \t\r\n\"'`=,;:()[]{}<>|&$";

bool has_content(const path& file) {
  std::error_code unknown;
  return is_regular_file(file, unknown) && file_size(file, unknown) > 0;
}

bool is_script(const path& file) {
  if (!has_content(file)) return false;
  std::ifstream in(file, std::ios::binary);
  return std::ranges::count(kScriptEndings, file.extension().string()) > 0 ||
         (in.get() == '#' && in.get() == '!');
}

/// As `posix_spawnp` finds it.
path find_program(const std::string& name) {
  const char* folders = std::getenv("PATH");
  std::istringstream list(name.find('/') != std::string::npos ? ""
                          : folders != nullptr                ? folders
                                                              : "/bin:/usr/bin");
  for (std::string folder; std::getline(list, folder, ':');) {
    const path program = path(folder) / name;
    if (has_content(program) && access(program.c_str(), X_OK) == 0) return program;
  }
  return name;
}

class ProgramFiles {
 public:
  void add_file(const path& file) {
    std::error_code unknown;
    if (!has_content(file) || !seen_.insert(canonical(file, unknown)).second) return;
    digest += content_digest(file) + ' ';
    if (!is_script(file)) return;
    std::ostringstream whole;
    whole << std::ifstream(file, std::ios::binary).rdbuf();
    const std::string text = std::move(whole).str();
    const bool is_shell = file.extension() == ".sh" || text.substr(0, text.find('\n')).ends_with("sh");
    add_named(text, file.parent_path(), is_shell);
  }

  /// Only shell text shows which files it writes. In any other, only the names of scripts count.
  void add_named(const std::string& text, const path& folder, bool is_shell) {
    bool is_written = false;
    for (std::size_t end = 0, start = 0;
         (start = text.find_first_not_of(kBetweenNames, end)) < text.size();) {
      is_written = is_written || text.substr(end, start - end).find('>') != std::string::npos;
      end = text.find_first_of(kBetweenNames, start);
      const std::string name = text.substr(start, end - start);
      if (!is_written) add_name(name, folder, is_shell);
      is_written = name == "tee" || (is_written && name.starts_with('-'));
    }
  }

  std::string digest;

 private:
  void add_name(const std::string& name, const path& folder, bool takes_data) {
    // What follows an expansion such as `$(dirname "$0")` starts with a slash.
    for (const path& file : {path(name), folder / path(name).relative_path()}) {
      if ((takes_data && file.is_relative()) || is_script(file)) add_file(file);
    }
    std::string module = name;
    std::ranges::replace(module, '.', '/');
    add_file(folder / (module + ".py"));
    add_file(folder / module / "__init__.py");
  }

  std::set<path> seen_;
};

}  // namespace

std::string digest_of_program(const std::vector<std::string>& words) {
  ProgramFiles files;
  files.add_file(find_program(words[0]));
  for (std::size_t i = 1; i < words.size(); ++i) {
    // It names another file for each record.
    if (words[i].find('\0') != std::string::npos) continue;
    files.add_file(words[i]);
    files.add_file(words[i].substr(words[i].find('=') + 1));
    files.add_named(words[i], "", true);
  }
  return files.digest;
}

}  // namespace deltaic::frames::chains
