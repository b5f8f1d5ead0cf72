#include "connectors/files/listing.hpp"

#include <set>

#include "connectors/contract/uri.hpp"
#include "connectors/files/folder_walk.hpp"
#include "connectors/formats/encoding.hpp"

namespace deltaic::connectors {
namespace {

bool is_data(const std::string& name) {
  const auto ends_name = [&](const char* end) { return name.ends_with(end); };
  return !name.starts_with('.') && !name.starts_with("~$") && name != "_SUCCESS" && name != "_temporary" &&
         name != "__MACOSX" &&
         std::ranges::none_of(std::array{".tmp", ".part", ".crdownload", ".crc", "~"}, ends_name);
}

/// A path as a folder, and a pattern below it.
std::pair<std::string, std::vector<std::string>> split_glob(const std::string& uri) {
  const std::size_t wildcard = uri.find_first_of(kGlobSigns);
  if (wildcard == std::string::npos) return {uri, {kAnyDepth}};
  const std::size_t slash = uri.rfind('/', wildcard);
  return {uri.substr(0, slash), duckdb::StringUtil::Split(uri.substr(slash + 1), "/")};
}

Listing listing_of(const std::string& folder, const std::vector<std::string>& pattern) {
  const auto takes = [&](const std::string& name) {
    return is_data(name) || std::ranges::count(pattern, name) > 0;
  };
  std::vector<FoundFile> found = walk_folder({folder, pattern, takes});
  // What a link leads to is listed once, and by its own name if that is among these.
  std::ranges::sort(found, {},
                    [](const FoundFile& file) { return std::tie(file.is_behind_link, file.path); });
  std::set<std::pair<dev_t, ino_t>> seen;
  Listing files;
  for (const auto& [path, status, is_behind_link] : found) {
    if (seen.emplace(status.st_dev, status.st_ino).second || !is_behind_link)
      files.emplace(folder + (folder.ends_with('/') ? "" : "/") + path, status_from(status));
  }
  return files;
}

/// Whether every name in `path` is one of data, or is spelled out in `uri`.
bool has_only_data_names(const std::filesystem::path& uri, const std::filesystem::path& path) {
  return std::ranges::all_of(path, [&](const std::filesystem::path& name) {
    return is_data(name) || std::find(uri.begin(), uri.end(), name) != uri.end();
  });
}

}  // namespace

std::optional<Listing> list_files(const std::string& uri) {
  if (const auto status = status_of(uri))
    return status->is_folder ? listing_of(uri, {kAnyDepth}) : Listing{{uri, *status}};
  const auto [folder, pattern] = split_glob(uri);
  return status_of(folder + '/') ? std::optional(listing_of(folder, pattern)) : std::nullopt;
}

bool is_pipe(const std::string& uri) {
  if (uri == kStandardStream) return true;
  const auto status = status_of(uri);
  return status && !status->is_regular && !status->is_folder;
}

bool names_one_file(const std::string& uri) {
  // The name of an object may be a prefix at the next look.
  if (has_other_scheme(uri)) return false;
  const auto status = status_of(uri);
  return uri == kStandardStream || (status ? !status->is_folder : uri.find_first_of(kGlobSigns) == uri.npos);
}

std::string name_in(const std::string& uri, const std::string& path) {
  for (const std::string& folder : {uri, split_glob(uri).first}) {
    if (path.starts_with(folder + '/')) return as_utf8(path.substr(folder.size() + 1));
  }
  return as_utf8(std::filesystem::path(path).filename().string());
}

std::string folder_of_glob(const std::string& uri) { return split_glob(uri).first; }

bool would_list(const std::string& uri, const std::string& path) {
  if (path == uri) return uri != kStandardStream;
  const auto [folder, pattern] = split_glob(uri);
  return has_only_data_names(uri, path) &&
         (path.starts_with(uri + '/') ||
          (path.starts_with(folder + '/') && matches(pattern, path.substr(folder.size() + 1), false)));
}

}  // namespace deltaic::connectors
