#include "connectors/files/folder_walk.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>

#include "base/parallel.hpp"
#include "connectors/contract/uri.hpp"
#include "deltaic/error.hpp"
#include "deltaic/text.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kNamesInATask = 1024;

class Walker {
 public:
  explicit Walker(const Walk& walk) : walk_(walk) {}

  /// `below` is empty, or ends with a slash.
  void visit(const std::string& below, bool is_behind_link) {
    std::vector<FoundFile> found;
    struct stat status{};
    {
      const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((walk_.folder + '/' + below).c_str()),
                                                       closedir);
      if (!folder && errno == ENOENT && !below.empty()) return;
      if (!folder || fstat(dirfd(folder.get()), &status) != 0) fail(below);
      // A link may lead back to a folder that is being listed.
      if (std::ranges::count(open_, std::pair(status.st_dev, status.st_ino)) > 0) return;
      found = read_names(*folder, below);
      const std::size_t tasks = (found.size() + kNamesInATask - 1) / kNamesInATask;
      parallel_for(tasks, tasks > 1, [&](Worker /*worker*/, std::size_t task) {
        if (walk_.check_interrupt) walk_.check_interrupt();
        for (std::size_t i = task * kNamesInATask; i < std::min(found.size(), (task + 1) * kNamesInATask);
             ++i)
          inspect(dirfd(folder.get()), below.size(), found[i]);
      });
    }
    open_.emplace_back(status.st_dev, status.st_ino);
    for (FoundFile& one : found) {
      one.is_behind_link |= is_behind_link;
      if (S_ISDIR(one.status.st_mode) && matches(walk_.pattern, one.path, true))
        visit(one.path + '/', one.is_behind_link);
      if (S_ISREG(one.status.st_mode) && matches(walk_.pattern, one.path, false))
        files.push_back(std::move(one));
    }
    open_.pop_back();
  }

  std::vector<FoundFile> files;

 private:
  /// None for a store, whose files change with every run.
  std::vector<FoundFile> read_names(DIR& folder, const std::string& below) const {
    std::vector<FoundFile> found;
    int signs_of_a_store = 0;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(&folder);
      if (entry == nullptr) break;
      const std::string name = entry->d_name;
      signs_of_a_store += name == store::kCatalogFile || name == store::kLockFile ? 1 : 0;
      if (name == "." || name == ".." || (walk_.takes_name && !walk_.takes_name(name))) continue;
      if (std::string path = below + name;
          matches(walk_.pattern, path, true) || matches(walk_.pattern, path, false))
        found.push_back({std::move(path)});
    }
    if (errno != 0) fail(below);
    if (signs_of_a_store == 2 && below.empty())
      throw InputError(shown_path(walk_.folder) + " is a store; keep the files in a folder of their own");
    if (signs_of_a_store == 2) found.clear();
    return found;
  }

  void inspect(int folder, std::size_t name_start, FoundFile& found) const {
    const char* name = found.path.c_str() + name_start;
    bool is_there = fstatat(folder, name, &found.status, AT_SYMLINK_NOFOLLOW) == 0;
    found.is_behind_link = is_there && S_ISLNK(found.status.st_mode);
    if (found.is_behind_link) is_there = fstatat(folder, name, &found.status, 0) == 0;
    // It may have been deleted just now, or be a link to nothing.
    if (!is_there && errno != ENOENT && errno != ELOOP && errno != ENOTDIR) fail(found.path);
  }

  [[noreturn]] void fail(const std::string& below) const {
    const std::string cause = std::generic_category().message(errno);
    throw InputError("cannot list " + printable(walk_.folder + '/' + below) + ": " + cause);
  }

  const Walk& walk_;
  std::vector<std::pair<dev_t, ino_t>> open_;
};

}  // namespace

bool matches(Pattern pattern, std::string_view path, bool is_folder) {
  if (path.empty()) return is_folder != pattern.empty();
  if (pattern.empty()) return false;
  const std::size_t slash = path.find('/');
  const std::string_view rest = slash == std::string_view::npos ? "" : path.substr(slash + 1);
  if (pattern[0] == kAnyDepth) {
    return is_folder || pattern.size() == 1 || matches(pattern.subspan(1), path, false) ||
           matches(pattern, rest, false);
  }
  return fnmatch(pattern[0].c_str(), std::string(path.substr(0, slash)).c_str(), 0) == 0 &&
         matches(pattern.subspan(1), rest, is_folder);
}

std::vector<FoundFile> walk_folder(const Walk& walk) {
  Walker walker(walk);
  walker.visit("", false);
  return std::move(walker.files);
}

}  // namespace deltaic::connectors
