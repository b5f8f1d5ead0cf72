#include "frames/chains/folder_walk.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include <cstring>
#include <thread>

#include "base/parallel.hpp"
#include "deltaic/text.hpp"
#include "frames/chains/file_stamp.hpp"

namespace deltaic::frames::chains {
namespace {

using Pattern = std::span<const std::string>;
using Nanoseconds = std::chrono::nanoseconds;

constexpr const char* kAnyDepth = "**";
constexpr const char* kGlobSigns = "*?[";
constexpr std::size_t kNamesInATask = 1024;

/// Whether the pattern takes this path or, for a folder, could take one below it.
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

std::string without_glob(std::string_view name) {
  std::string escaped;
  for (const char c : name)
    escaped.append(c == '\\' || std::strchr(kGlobSigns, c) != nullptr ? 1 : 0, '\\') += c;
  return escaped;
}

class Walk {
 public:
  Walk(const Address& address, const std::function<void()>& check_interrupt)
      : address_(address), check_interrupt_(check_interrupt) {}

  std::vector<FileEntry> run() {
    visit("");
    wait_for_the_clock();
    return std::move(files_);
  }

 private:
  struct Found {
    FileEntry entry;
    mode_t mode = 0;
    Nanoseconds changed{};
  };

  /// `below` is empty, or ends with a slash.
  void visit(const std::string& below) {
    std::vector<Found> found;
    struct stat status{};
    {
      const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir((address_.folder + '/' + below).c_str()),
                                                       closedir);
      if (!folder && errno == ENOENT && !below.empty()) return;
      if (!folder || fstat(dirfd(folder.get()), &status) != 0) fail(below);
      // A link may lead back to a folder that is being listed.
      if (std::ranges::count(open_, std::pair(status.st_dev, status.st_ino)) > 0) return;
      found = read_names(*folder, below);
      const std::size_t tasks = (found.size() + kNamesInATask - 1) / kNamesInATask;
      parallel_for(tasks, tasks > 1, [&](Worker /*worker*/, std::size_t task) {
        check_interrupt_();
        for (std::size_t i = task * kNamesInATask; i < std::min(found.size(), (task + 1) * kNamesInATask);
             ++i)
          inspect(dirfd(folder.get()), below.size(), found[i]);
      });
    }
    open_.emplace_back(status.st_dev, status.st_ino);
    for (Found& one : found) {
      if (S_ISDIR(one.mode) && matches(address_.pattern, one.entry.path, true)) visit(one.entry.path + '/');
      if (!S_ISREG(one.mode) || !matches(address_.pattern, one.entry.path, false)) continue;
      if (one.changed > newest_ && one.changed < now() + kCoarseTick) newest_ = one.changed;
      files_.push_back(std::move(one.entry));
    }
    open_.pop_back();
  }

  /// None for a store, whose files change with every run.
  std::vector<Found> read_names(DIR& folder, const std::string& below) const {
    std::vector<Found> found;
    int signs_of_a_store = 0;
    while (true) {
      errno = 0;
      const dirent* entry = readdir(&folder);
      if (entry == nullptr) break;
      const std::string_view name = entry->d_name;
      signs_of_a_store += name == "catalog.db" || name == "lock" ? 1 : 0;
      std::string path = below + entry->d_name;
      if (name != "." && name != ".." &&
          (matches(address_.pattern, path, true) || matches(address_.pattern, path, false)))
        found.push_back({.entry = {.path = std::move(path)}});
    }
    if (errno != 0) fail(below);
    if (signs_of_a_store == 2 && below.empty())
      throw InputError(address_.folder + " is a store; keep the files in a folder of their own");
    if (signs_of_a_store == 2) found.clear();
    return found;
  }

  void inspect(int folder, std::size_t name_start, Found& found) const {
    struct stat status{};
    if (fstatat(folder, found.entry.path.c_str() + name_start, &status, 0) != 0) {
      // It was deleted just now, or is a link to nothing.
      if (errno == ENOENT || errno == ELOOP) return;
      fail(found.entry.path);
    }
    found.mode = status.st_mode;
    found.changed = since_epoch(status.st_ctim);
    found.entry.size = status.st_size;
    found.entry.mtime = std::chrono::floor<std::chrono::microseconds>(since_epoch(status.st_mtim)).count();
    found.entry.etag = etag_of(status);
  }

  /// File times advance in ticks, so a second write within the tick of the first leaves no trace.
  void wait_for_the_clock() const {
    const bool has_whole_seconds = newest_ % std::chrono::seconds(1) == Nanoseconds::zero();
    std::this_thread::sleep_for(newest_ + (has_whole_seconds ? kCoarseTick : kFineTick) - now());
  }

  static Nanoseconds now() { return std::chrono::system_clock::now().time_since_epoch(); }

  [[noreturn]] void fail(const std::string& below) const {
    const std::string cause = std::generic_category().message(errno);
    throw InputError("cannot list " + printable(address_.folder + '/' + below) + ": " + cause);
  }

  static constexpr Nanoseconds kFineTick = std::chrono::milliseconds(11);

  const Address& address_;
  const std::function<void()>& check_interrupt_;
  std::vector<std::pair<dev_t, ino_t>> open_;
  std::vector<FileEntry> files_;
  Nanoseconds newest_{};
};

void check_name(const std::string& folder, const std::string& path) {
  if (duckdb::Value::StringIsValid(path)) return;
  throw InputError(folder + ": the name " + duckdb::Value::BLOB_RAW(path).ToString() +
                   " is not UTF-8; rename it, or leave it out with a glob");
}

}  // namespace

Address Address::parse(const std::string& uri) {
  constexpr std::string_view kLocal = "file://";
  Address address{uri.starts_with(kLocal) ? uri.substr(kLocal.size()) : uri, {kAnyDepth}};
  std::string& folder = address.folder;
  if (folder.empty() || folder.find('\0') != std::string::npos)
    throw InputError("read_storage needs a folder, a file or a glob");
  std::error_code unknown;
  const auto is_there = [&](const std::string& path) {
    return !address.is_remote() && std::filesystem::exists(path, unknown);
  };
  if (!address.is_remote()) folder = std::filesystem::absolute(folder).string();
  check_name("read_storage", folder);

  // In `zip://*.txt::a.zip`, only what is inside the archive is a pattern.
  const std::size_t outer = address.is_remote() ? folder.find("::", folder.find("://")) : std::string::npos;
  const std::string container = outer == std::string::npos ? "" : folder.substr(outer);
  folder.resize(folder.size() - container.size());
  if (is_there(folder) && !std::filesystem::is_directory(folder, unknown)) {
    address.pattern = {without_glob(folder.substr(folder.rfind('/') + 1))};
    folder.erase(folder.rfind('/') + 1);
  }
  // The glob starts at the first name that has one of its signs and does not exist as it is.
  std::size_t sign = folder.find_first_of(kGlobSigns);
  while (sign != std::string::npos && is_there(folder.substr(0, folder.find('/', sign))))
    sign = folder.find_first_of(kGlobSigns, sign + 1);
  if (sign != std::string::npos) {
    const std::size_t start = folder.rfind('/', sign) + 1;
    const bool means_folders = folder.ends_with('/');
    address.pattern = duckdb::StringUtil::Split(folder.substr(start), "/");
    if (means_folders) address.pattern.emplace_back(kAnyDepth);
    folder.erase(start);
  }
  // Past a link, `..` is not the folder that the name suggests.
  if (!address.is_remote() && folder.find("/..") == std::string::npos)
    folder = std::filesystem::path(folder).lexically_normal().string();
  while (folder.size() > 1 && folder.ends_with('/') && !folder.ends_with("://")) folder.pop_back();
  folder += container;
  return address;
}

std::string Address::to_string() const {
  std::string text = folder;
  for (const std::string& name : pattern) text += '/' + name;
  return text;
}

bool Address::takes(std::string_view path) const { return matches(pattern, path, false); }

std::vector<FileEntry> list_files(const Address& address, const ReadOptions& options,
                                  const std::function<void()>& check_interrupt) {
  if (address.is_remote() && !options.list_remote)
    throw InputError(address.folder + " is not a local folder; read it from Python, through fsspec");
  std::vector<FileEntry> files;
  if (address.is_remote()) {
    files = options.list_remote(address.folder);
    std::erase_if(files, [&](const FileEntry& file) { return !address.takes(file.path); });
  } else {
    files = Walk(address, check_interrupt).run();
  }
  for (const FileEntry& file : files) check_name(address.folder, file.path);
  return files;
}

}  // namespace deltaic::frames::chains
