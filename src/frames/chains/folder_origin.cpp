#include "frames/chains/folder_origin.hpp"

#include "deltaic/text.hpp"
#include "frames/chains/listing.hpp"
#include "sql/definitions.hpp"
#include "store/catalog/project.hpp"
#include "store/files/record.hpp"

namespace deltaic::frames::chains {
namespace {

constexpr const char* kFoldersNote = "folders of chains";

struct KnownFolder {
  std::string origin;
  std::string stored;
  Texts paths;
};

using KnownFolders = std::vector<KnownFolder>;

KnownFolders decode_folders(const std::string& note) {
  return store::RecordReader(note).list([](store::RecordReader& in) {
    return KnownFolder{in.text(), in.text(), in.list([](store::RecordReader& path) { return path.text(); })};
  });
}

std::string encode_folders(const KnownFolders& folders) {
  store::RecordWriter out;
  out.list(folders, [](store::RecordWriter& item, const KnownFolder& folder) {
    item.bytes(folder.origin);
    item.bytes(folder.stored);
    item.list(folder.paths, [](store::RecordWriter& path, const std::string& text) { path.bytes(text); });
  });
  return out.finish();
}

bool is_on_disk(const std::filesystem::path& path) {
  std::error_code unknown;
  return exists(path, unknown);
}

/// The folders from which this pattern was listed. Format 1 has no other trace of them.
std::set<std::string> listed_folders(const ChainRun& run, const store::Transaction& transaction,
                                     const Address& address) {
  std::set<std::string> folders;
  const std::string pattern = Address{"", address.pattern}.to_string();
  for (const auto& [id, object] : transaction.objects()) {
    const std::string& name = object->definition->name.name;
    const std::size_t end = name.rfind(pattern + ':');
    if (name.starts_with(":/") && end != std::string::npos) folders.insert(name.substr(1, end - 1));
  }
  // No view reads the listing behind such a table, so that may have been dropped.
  for (const store::ObjectPtr& kept : run.workspace.find_all(transaction, "kept:")) {
    if (kept->contents.rows == 0 || !Relation{.columns = kept->definition->columns}.find_field("file.source"))
      continue;
    const auto found =
        sql::run(run.connection().session().user(),
                 "SELECT file.source FROM " + sql::qualified(kept->definition->name) + " LIMIT 1");
    for (duckdb::DataChunk& row : found->Collection().Chunks()) {
      const std::string folder = row.GetValue(0, 0).ToString();
      if (kept_name(run.workspace, listing_name(folder + pattern)) == kept->definition->name)
        folders.insert(folder);
    }
  }
  return folders;
}

/// Whether `earlier` is where the folder with this stored form was before its project was moved or copied.
bool was_at(const store::Project& project, const std::string& stored, const std::string& earlier) {
  if (stored.starts_with('/')) return false;
  const std::filesystem::path way_back = project.home().lexically_relative(project.resolve(stored));
  const std::filesystem::path home = (earlier / way_back).lexically_normal();
  if (store::Project(home).resolve(stored) != earlier) return false;
  return !is_on_disk(earlier) || is_on_disk(home / store::kCatalogFile);
}

KnownFolder first_sight(const ChainRun& run, const store::Transaction& transaction, const KnownFolders& known,
                        const Address& address) {
  const store::Project& project = run.connection().storage().project();
  const auto is_taken = [&](const std::string& origin) {
    return std::ranges::count(known, origin, &KnownFolder::origin) > 0;
  };
  std::set<std::string> listed = listed_folders(run, transaction, address);
  std::erase_if(listed, is_taken);
  std::optional<std::string> former;
  // Of `old/data` and `old/raw/data`, the first was `data`.
  for (const std::string& folder : listed) {
    if (was_at(project, project.stored(address.folder), folder) &&
        (!former || folder.size() < former->size()))
      former = folder;
  }
  if (former && !listed.contains(address.folder)) return {.origin = *former, .paths = {*former}};
  std::string origin = address.folder;
  while (is_taken(origin)) origin += "/.";
  return {.origin = origin, .paths = {address.folder}};
}

KnownFolders::iterator find_folder(KnownFolders& known, const store::Project& project,
                                   const std::string& folder) {
  const std::string here = project.resolve(project.stored(folder));
  const auto found = std::ranges::find_if(known, [&](const KnownFolder& one) {
    const std::string place = project.resolve(one.stored);
    return place == here || place == folder;
  });
  if (found != known.end()) return found;
  // The store may have been moved without its files.
  return std::ranges::find_if(known, [&](const KnownFolder& one) {
    return one.paths.back() == folder && !is_on_disk(project.resolve(one.stored));
  });
}

}  // namespace

Address at_origin(ChainRun& run, const Address& address) {
  Address origin = address;
  if (address.is_remote()) return origin;
  run.connection().run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const store::Project& project = run.connection().storage().project();
    KnownFolders known = decode_folders(transaction.note(kFoldersNote));
    auto folder = find_folder(known, project, address.folder);
    if (folder == known.end()) folder = known.insert(folder, first_sight(run, transaction, known, address));
    if (folder->stored.empty() || project.resolve(folder->stored) != address.folder)
      folder->stored = project.stored(address.folder);
    std::erase(folder->paths, address.folder);
    const store::ObjectPtr dataset = transaction.find(run.workspace.dataset());
    const auto was_saved_at = [&](const std::string& path) {
      return dataset && dataset->definition->sql.find(file_at(path)) != std::string::npos;
    };
    // At its origin, the dataset's query says nothing of where it is.
    const bool is_current = address.folder == folder->origin
                                ? dataset && std::ranges::none_of(folder->paths, was_saved_at)
                                : was_saved_at(address.folder);
    if (!is_current) std::ranges::copy(folder->paths, std::back_inserter(run.former_folders));
    folder->paths.push_back(address.folder);
    origin.folder = folder->origin;
    transaction.set_note(kFoldersNote, encode_folders(known));
  });
  return origin;
}

store::Name kept_name(const Workspace& workspace, const store::Name& source) {
  return workspace.name("kept:" + short_hash(source.to_string()));
}

}  // namespace deltaic::frames::chains
