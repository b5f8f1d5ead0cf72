#include "operators/spare_results.hpp"

#include "base/hash.hpp"
#include "base/varint.hpp"
#include "index/sorter.hpp"
#include "operators/stored_calls.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::operators {
namespace {

constexpr const char* kHashInName = "%016llx";
constexpr std::size_t kDigitsOfHash = 16;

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

bool is_first_entry_held(const std::filesystem::path& path, const Index& held) {
  const std::unique_ptr<MappedFile> file = FileSystem::local().map(path);
  std::string_view bytes = file->bytes();
  const std::optional<std::string_view> entry = take_spare_entry(bytes);
  if (!entry) return false;
  Cursor cursor(held);
  cursor.seek_key(hash_of_result(*entry), entry->substr(0, kResultKeyBytes));
  return cursor.valid();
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
  const bool is_any_failing = std::ranges::any_of(transaction.objects(), [](const auto& object) {
    return !object.second->progress.results.empty() && !object.second->progress.error.empty();
  });
  const auto group_of = [&](const std::string& name) {
    return is_any_failing ? name : name.substr(0, kDigitsOfHash);
  };
  const Index held = results_of_views(transaction);
  std::set<std::string> done;
  for (const std::string& name : names) {
    if (is_first_entry_held(folder / name, held)) done.insert(group_of(name));
  }
  for (const std::string& name : names) {
    if (done.contains(group_of(name))) FileSystem::local().remove(folder / name);
  }
}

void drop_spare_results(const store::Transaction& transaction) {
  const std::filesystem::path folder = spare_folder(transaction);
  for (const std::string& name : spare_files(folder)) FileSystem::local().remove(folder / name);
}

}  // namespace deltaic::operators
