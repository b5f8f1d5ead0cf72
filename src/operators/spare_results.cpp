#include "operators/spare_results.hpp"

#include "base/hash.hpp"
#include "base/varint.hpp"
#include "index/sorter.hpp"
#include "operators/stored_calls.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::operators {
namespace {

constexpr const char* kHashInName = "%016llx";
/// Each commit looks at them.
constexpr std::size_t kMostSpareFiles = 32;

std::filesystem::path spare_folder(const store::Transaction& transaction) {
  return transaction.storage().folder() / "spare";
}

std::vector<std::string> spare_files(const std::filesystem::path& folder) {
  std::error_code unknown;
  return is_directory(folder, unknown) ? FileSystem::local().list(folder) : std::vector<std::string>();
}

/// Takes it off the bytes. Nothing if it is cut off or damaged.
std::optional<std::string_view> take_spare_entry(std::string_view& bytes) {
  constexpr std::size_t kAround = sizeof(std::uint32_t) + sizeof(std::uint64_t);
  if (bytes.size() < kAround) return std::nullopt;
  const std::size_t size = load<std::uint32_t>(bytes.data());
  if (size <= kResultKeyBytes || size > bytes.size() - kAround) return std::nullopt;
  const std::string_view entry = bytes.substr(sizeof(std::uint32_t), size);
  if (load<std::uint64_t>(entry.end()) != hash64(entry)) return std::nullopt;
  bytes.remove_prefix(size + kAround);
  return entry;
}

/// Goes by its first and last entry.
bool is_held(std::string_view bytes, const Index& results) {
  const auto holds = [&](std::string_view entry) {
    Cursor cursor(results);
    cursor.seek_key(hash_of_result(entry), entry.substr(0, kResultKeyBytes));
    return cursor.valid();
  };
  std::optional<std::string_view> last = take_spare_entry(bytes);
  if (!last || !holds(*last)) return !last;
  while (const auto entry = take_spare_entry(bytes)) last = entry;
  return holds(last.value());
}

}  // namespace

SpareResults::SpareResults(const store::Transaction& transaction, const std::string& function)
    : folder_(spare_folder(transaction)),
      prefix_(duckdb::StringUtil::Format(kHashInName, hash64(duckdb::StringUtil::Lower(function)))) {
  Sorter entries(transaction.storage().scratch());
  for (const std::string& name : spare_files(folder_)) {
    if (!name.starts_with(prefix_)) continue;
    const std::unique_ptr<MappedFile> file = FileSystem::local().map(folder_ / name);
    std::string_view bytes = file->bytes();
    while (const auto entry = take_spare_entry(bytes)) entries.add(0, {hash_of_result(*entry), *entry, 1});
  }
  found_ = entries.finish();
}

void SpareResults::add(std::span<const std::string_view> entries) {
  if (entries.empty()) return;
  if (!file_) {
    const std::string step = duckdb::StringUtil::Format(kHashInName, hash64(entries[0]));
    FileSystem::local().create_folder(folder_);
    file_ = FileSystem::local().create(folder_ / (prefix_ + step));
  }
  std::string bytes;
  const auto append = [&](auto number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for (const std::string_view entry : entries) {
    append(static_cast<std::uint32_t>(entry.size()));
    bytes += entry;
    append(std::uint64_t{hash64(entry)});
  }
  file_->append(bytes);
}

void drop_held_results(const store::Transaction& transaction) {
  const std::filesystem::path folder = spare_folder(transaction);
  const std::vector<std::string> names = spare_files(folder);
  if (names.empty()) return;
  const Index results = results_of_views(transaction);
  std::multimap<std::size_t, std::string> kept;
  for (const std::string& name : names) {
    const std::unique_ptr<MappedFile> file = FileSystem::local().map(folder / name);
    if (is_held(file->bytes(), results)) {
      FileSystem::local().remove(folder / name);
    } else {
      kept.emplace(file->bytes().size(), name);
    }
  }
  while (kept.size() > kMostSpareFiles)
    FileSystem::local().remove(folder / kept.extract(kept.begin()).mapped());
}

void drop_spare_results(const store::Transaction& transaction) {
  const std::filesystem::path folder = spare_folder(transaction);
  for (const std::string& name : spare_files(folder)) FileSystem::local().remove(folder / name);
}

}  // namespace deltaic::operators
