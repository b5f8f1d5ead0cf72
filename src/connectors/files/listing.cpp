#include "connectors/files/listing.hpp"

#include <fnmatch.h>

#include <chrono>
#include <deque>
#include <set>

#include <duckdb/common/local_file_system.hpp>

#include "base/hash.hpp"
#include "connectors/contract/uri.hpp"
#include "deltaic/error.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

bool is_data(const std::string& name) {
  const auto ends_name = [&](const char* end) { return name.ends_with(end); };
  return !name.starts_with('.') && !name.starts_with("~$") && name != "_SUCCESS" && name != "_temporary" &&
         name != "__MACOSX" &&
         std::ranges::none_of(std::array{".tmp", ".part", ".crdownload", ".crc", "~"}, ends_name);
}

void add_file(const std::filesystem::path& path, Listing& files) {
  if (const auto status = status_of(path); status && status->is_regular) files.emplace(path, *status);
}

bool is_store(const std::filesystem::path& folder) {
  return status_of(folder / "catalog.db") && status_of(folder / "lock");
}

/// Links come last, so that what has two names is listed once, and by its own.
class FolderListing {
 public:
  Listing of(const std::filesystem::path& folder) {
    for (links_ = {folder}; !links_.empty(); links_.pop_front()) follow(links_.front());
    return std::move(files_);
  }

 private:
  void follow(const std::filesystem::path& link) {
    std::error_code leads_nowhere;
    const std::filesystem::path real = canonical(link, leads_nowhere);
    if (leads_nowhere) return;
    if (is_directory(real, leads_nowhere)) return visit(link, real);
    const bool is_listed = seen_.contains(real.parent_path()) && is_data(real.filename());
    if (!is_listed && seen_.insert(real).second) add_file(link, files_);
  }

  void visit(const std::filesystem::path& folder, const std::filesystem::path& real) {
    if (!seen_.insert(real).second) return;
    std::error_code error;
    std::set<std::filesystem::path> links;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const std::filesystem::path& path = entry->path();
      if (!is_data(path.filename())) continue;
      std::error_code is_gone;
      if (entry->is_symlink(is_gone)) {
        links.insert(path);
      } else if (!entry->is_directory(is_gone)) {
        add_file(path, files_);
      } else if (!is_store(path)) {
        visit(path, real / path.filename());
      }
    }
    if (error) throw InputError("cannot list " + shown_path(folder) + ": " + error.message());
    links_.insert(links_.end(), links.begin(), links.end());
  }

  Listing files_;
  std::deque<std::filesystem::path> links_;
  /// The real paths of the folders, and of the files that links led to.
  std::set<std::filesystem::path> seen_;
};

/// Whether every name in `path` is one of data, or is spelled out in `uri`.
bool has_only_data_names(const std::filesystem::path& uri, const std::filesystem::path& path) {
  return std::ranges::all_of(path, [&](const std::filesystem::path& name) {
    return is_data(name) || std::find(uri.begin(), uri.end(), name) != uri.end();
  });
}

}  // namespace

std::optional<Listing> list_files(const std::string& uri) {
  if (const auto status = status_of(uri))
    return status->is_folder ? FolderListing().of(uri) : Listing{{uri, *status}};
  const std::size_t wildcard = uri.find_first_of("*?[");
  if (wildcard == std::string::npos || !status_of(uri.substr(0, uri.rfind('/', wildcard) + 1)))
    return std::nullopt;
  Listing files;
  duckdb::LocalFileSystem system;
  for (const auto& match : static_cast<duckdb::FileSystem&>(system).Glob(uri)) {
    if (has_only_data_names(uri, match.path)) add_file(match.path, files);
  }
  return files;
}

bool would_list(const std::string& uri, const std::string& path) {
  if (path == uri) return uri != kStandardStream;
  const bool spans_folders = uri.find("**") != std::string::npos;
  const std::string pattern = duckdb::StringUtil::Replace(uri, "**/", "*");
  return has_only_data_names(uri, path) &&
         (path.starts_with(uri + '/') ||
          fnmatch(pattern.c_str(), path.c_str(), spans_folders ? 0 : FNM_PATHNAME) == 0);
}

std::string listing_signature(const std::string& uri) {
  // File times move in ticks of some milliseconds.
  const std::chrono::nanoseconds settled =
      std::chrono::system_clock::now().time_since_epoch() - std::chrono::milliseconds(20);
  if (uri == kStandardStream) return uri;
  const std::optional<Listing> files = list_files(uri);
  if (!files) throw InputError("there is no file or folder " + shown_path(uri));
  store::RecordWriter out;
  for (const auto& [path, status] : *files) {
    if (!status.is_regular) return uri;
    if (std::abs(status.changed - settled.count()) < 2'000'000'000 && status.changed > settled.count())
      return "";
    out.bytes(path);
    for (const std::uint64_t number : {status.inode, status.size, static_cast<std::uint64_t>(status.changed)})
      out.number(number);
  }
  return std::to_string(hash64(out.finish()));
}

}  // namespace deltaic::connectors
