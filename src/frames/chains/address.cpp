#include "frames/chains/address.hpp"

#include <sys/stat.h>

#include <cstring>
#include <thread>

#include "connectors/files/folder_walk.hpp"
#include "deltaic/text.hpp"
#include "frames/chains/file_stamp.hpp"

namespace deltaic::frames::chains {
namespace {

using connectors::kAnyDepth;
using connectors::kGlobSigns;

std::string without_glob(std::string_view name) {
  std::string escaped;
  for (const char c : name)
    escaped.append(c == '\\' || std::strchr(kGlobSigns, c) != nullptr ? 1 : 0, '\\') += c;
  return escaped;
}

/// File times advance in ticks, so a second write within the tick of the first leaves no trace. This returns
/// only once the tick of the newest file is over.
std::vector<FileEntry> local_files(const Address& address, const std::function<void()>& check_interrupt) {
  using Nanoseconds = std::chrono::nanoseconds;
  constexpr Nanoseconds kFineTick = std::chrono::milliseconds(11);
  const auto now = [] { return std::chrono::system_clock::now().time_since_epoch(); };
  std::vector<connectors::FoundFile> found =
      connectors::walk_folder({address.folder, address.pattern, {}, check_interrupt});
  const Nanoseconds latest = now() + kCoarseTick;
  Nanoseconds newest{};
  std::vector<FileEntry> files;
  for (auto& [path, status, is_behind_link] : found) {
    if (const Nanoseconds changed = since_epoch(status.st_ctim); changed < latest)
      newest = std::max(newest, changed);
    files.push_back({std::move(path), status.st_size,
                     std::chrono::floor<std::chrono::microseconds>(since_epoch(status.st_mtim)).count(),
                     etag_of(status)});
  }
  const bool has_whole_seconds = newest % std::chrono::seconds(1) == Nanoseconds::zero();
  std::this_thread::sleep_for(newest + (has_whole_seconds ? kCoarseTick : kFineTick) - now());
  return files;
}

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

bool Address::takes(std::string_view path) const { return connectors::matches(pattern, path, false); }

std::vector<FileEntry> list_files(const Address& address, const ReadOptions& options,
                                  const std::function<void()>& check_interrupt) {
  if (address.is_remote() && !options.list_remote)
    throw InputError(address.folder + " is not a local folder; read it from Python, through fsspec");
  std::vector<FileEntry> files;
  if (address.is_remote()) {
    files = options.list_remote(address.folder);
    std::erase_if(files, [&](const FileEntry& file) { return !address.takes(file.path); });
  } else {
    files = local_files(address, check_interrupt);
  }
  for (const FileEntry& file : files) check_name(address.folder, file.path);
  return files;
}

}  // namespace deltaic::frames::chains
