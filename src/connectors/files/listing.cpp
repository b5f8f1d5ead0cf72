#include "connectors/files/listing.hpp"

#include <chrono>

#include <duckdb/common/local_file_system.hpp>

#include "base/hash.hpp"
#include "connectors/uri.hpp"
#include "deltaic/error.hpp"
#include "store/record.hpp"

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

Listing files_under(const std::string& folder) {
  Listing files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (is_data(entry->path().filename())) {
      add_file(entry->path(), files);
    } else {
      entry.disable_recursion_pending();
    }
  }
  if (error) throw InputError("cannot list " + shown_path(folder) + ": " + error.message());
  return files;
}

}  // namespace

std::optional<Listing> list_files(const std::string& uri) {
  if (const auto status = status_of(uri))
    return status->is_folder ? files_under(uri) : Listing{{uri, *status}};
  const std::size_t wildcard = uri.find_first_of("*?[");
  if (wildcard == std::string::npos || !status_of(uri.substr(0, uri.rfind('/', wildcard) + 1)))
    return std::nullopt;
  Listing files;
  duckdb::LocalFileSystem system;
  for (const auto& match : static_cast<duckdb::FileSystem&>(system).Glob(uri)) {
    if (is_data(std::filesystem::path(match.path).filename())) add_file(match.path, files);
  }
  return files;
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
