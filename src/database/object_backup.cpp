// Making, restoring and pruning the backups of a `Vault`.
#include "database/object_backup.hpp"

#include <fstream>

#include "connectors/contract/uri.hpp"
#include "connectors/plugins/draft_folder.hpp"
#include "database/sharded_store.hpp"
#include "database/vault.hpp"
#include "deltaic/restore.hpp"
#include "store/upkeep/backup.hpp"

namespace deltaic::database {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kPiecesTogether = 8;

std::string short_identity(const std::string& identity) { return hash_text(identity).substr(0, 16); }

/// It reads only the files that the last backup lacks. A piece counts as sound while its object has the
/// version that this backup noted. Any other is fetched and checked, or else sent.
class Sender {
 public:
  Sender(const store::Transaction& reading, const std::string& uri) : reading_(reading), vault_(uri) {}

  store::Version run() {
    const std::string own = short_identity(store::catalog_to_copy(reading_).identity());
    const auto is_ours = [&](const Vault::Backup& backup) {
      return std::ranges::count(backup.identities, own) > 0;
    };
    if (!vault_.stranger().empty())
      throw InputError("cannot back up to " + vault_.uri() + ", which holds " + vault_.stranger() +
                       "; name a new place");
    if (!vault_.backups().empty() && std::ranges::none_of(vault_.backups(), is_ours))
      throw InputError(vault_.uri() + " holds the backups of another store; name a new place");
    recall_last_backup();

    connectors::DraftFolder::remove_abandoned();
    const connectors::DraftFolder drafts;
    const fs::path catalog_file = drafts.path() / store::kCatalogFile;
    const store::CatalogCopy copy = store::copy_catalog(reading_, catalog_file, [&](const Blob& blob) {
      add({reading_.storage().blobs().path_of(blob.ref()).filename(), hash_text(blob.record())}, blob.size(),
          [&](std::uint64_t offset, std::uint64_t size) {
            std::string bytes(blob.read(offset, size), size);
            blob.check_reads();
            return bytes;
          });
    });
    const auto catalog = FileSystem::local().map(catalog_file);
    add({}, catalog->bytes().size(), [&](std::uint64_t offset, std::uint64_t size) {
      return std::string(&catalog->bytes()[offset], size);
    });
    send_waiting();

    note_versions();
    vault_.add_backup({copy.snapshot->sequence, std::move(files_)}, copy.snapshot->version,
                      {own, short_identity(copy.identity)});
    return copy.snapshot->version;
  }

 private:
  void recall_last_backup() {
    if (vault_.backups().empty()) return;
    for (const SavedFile& file : vault_.read_manifest(vault_.backups().back()).value_or(Manifest()).files) {
      for (const SavedPiece& piece : file.pieces) {
        const StoredObject* object = vault_.find_piece(piece.name);
        if (object != nullptr && object->version == piece.version) sound_.emplace(piece.name, piece.version);
      }
      if (!file.name.empty()) former_[file.name + file.checksums] = file.pieces;
    }
  }

  void add(SavedFile file, std::uint64_t size,
           const std::function<std::string(std::uint64_t, std::uint64_t)>& read) {
    const std::vector<SavedPiece>& former = former_[file.name + file.checksums];
    for (std::uint64_t offset = 0; offset < size; offset += file.piece_size()) {
      reading_.check_interrupt();
      if (const std::size_t i = file.pieces.size(); i < former.size() && sound_.contains(former[i].name)) {
        file.pieces.push_back(former[i]);
        continue;
      }
      std::string bytes = read(offset, std::min(file.piece_size(), size - offset));
      file.pieces.push_back({hash_text(bytes)});
      const std::string& name = file.pieces.back().name;
      if (sound_.try_emplace(name).second) waiting_.emplace_back(name, std::move(bytes));
      if (waiting_.size() == kPiecesTogether) send_waiting();
    }
    files_.push_back(std::move(file));
  }

  void send_waiting() {
    connectors::request_together(waiting_.size(), [&](std::size_t i) {
      const auto& [name, bytes] = waiting_[i];
      if (!vault_.read_piece(name)) vault_.put_piece(name, bytes);
    });
    waiting_.clear();
  }

  void note_versions() {
    vault_.list();
    for (SavedFile& file : files_) {
      for (SavedPiece& piece : file.pieces) {
        const StoredObject* object = vault_.find_piece(piece.name);
        const std::string& known = sound_.at(piece.name);
        if (object == nullptr || (!known.empty() && known != object->version))
          throw InputError(vault_.uri() + "/pieces/" + piece.name + " was changed meanwhile; back up again");
        piece.version = object->version;
      }
    }
  }

  const store::Transaction& reading_;
  Vault vault_;
  /// The pieces of the last backup's files, by their names and checksums.
  std::map<std::string, std::vector<SavedPiece>> former_;
  /// The versions of pieces by name, which are empty for those that this backup sends or checks.
  std::map<std::string, std::string> sound_;
  std::vector<SavedFile> files_;
  /// Names and bytes.
  std::vector<std::pair<std::string, std::string>> waiting_;
};

class Restorer {
 public:
  Restorer(const std::string& uri, fs::path folder, const RestoreOptions& options)
      : vault_(uri), folder_(std::move(folder)), options_(options) {}

  store::Version run() {
    const Vault::Backup& backup = choose();
    const std::optional<Manifest> manifest = vault_.read_manifest(backup);
    if (!manifest) throw InputError(backup.object.uri + " is damaged");

    prepare_folder();
    std::set<std::string> names;
    for (const SavedFile& file : manifest->files) {
      if (file.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos ||
          file.name.starts_with('.'))
        throw InputError(backup.object.uri + " is damaged");
      names.insert(file.name);
      restore(file);
    }
    for (const std::string& name : files_.list(folder_ / store::kDataFolder)) {
      if (!names.contains(name)) files_.remove(folder_ / store::kDataFolder / name);
    }
    store::complete_copy(folder_, manifest->sequence);
    return backup.version;
  }

 private:
  const Vault::Backup& choose() const {
    std::string versions;
    for (auto backup = vault_.backups().rbegin(); backup != vault_.backups().rend(); ++backup) {
      if (options_.version.value_or(backup->version) == backup->version) return *backup;
      if (versions.size() < 200) versions += (versions.empty() ? "" : ", ") + std::to_string(backup->version);
    }
    throw InputError(vault_.uri() + " holds no backup" +
                     (versions.empty() ? "" : " of that version; the latest are of " + versions));
  }

  void prepare_folder() {
    files_.create_folder(folder_);
    const std::vector<std::string> found = files_.list(folder_);
    if (!found.empty() && std::ranges::count(found, store::kUnfinishedCatalog) == 0)
      throw StoreError("cannot restore into " + folder_.string() +
                       ": it is not empty; name a new or empty folder");
    files_.make_private(folder_);
    if (found.empty()) files_.create(folder_ / store::kUnfinishedCatalog);
    files_.create_folder(folder_ / store::kDataFolder);
  }

  void restore(const SavedFile& file) {
    const fs::path in_store =
        file.name.empty() ? fs::path(store::kCatalogFile) : fs::path(store::kDataFolder) / file.name;
    const fs::path target = folder_ / (file.name.empty() ? fs::path(store::kUnfinishedCatalog) : in_store);
    const fs::path partial = folder_ / store::kDataFolder / ".partial";
    std::vector<fs::path> near{target};
    // Closing a file would free this process's locks on it, and SQLite may hold some.
    if (!options_.reuse.empty() && !file.name.empty()) near.push_back(options_.reuse / in_store);
    auto out = files_.create(partial);
    for (std::size_t first = 0; first < file.pieces.size(); first += kPiecesTogether) {
      std::vector<std::string> pieces(std::min(kPiecesTogether, file.pieces.size() - first));
      connectors::request_together(pieces.size(),
                                   [&](std::size_t i) { pieces[i] = piece(file, first + i, near); });
      for (const std::string& bytes : pieces) out->append(bytes);
    }
    out.reset();
    files_.sync_file(partial);
    files_.rename(partial, target);
  }

  std::string piece(const SavedFile& file, std::size_t number, const std::vector<fs::path>& near) const {
    const std::string& name = file.pieces[number].name;
    std::string bytes;
    for (const fs::path& path : near) {
      std::ifstream local(path, std::ios::binary);
      bytes.resize(local ? file.piece_size() : 0);
      local.seekg(static_cast<std::streamoff>(number * file.piece_size()));
      bytes.resize(local.read(bytes.data(), std::ssize(bytes)).gcount());
      if (hash_text(bytes) == name) return bytes;
    }
    if (std::optional<std::string> stored = vault_.read_piece(name)) return std::move(*stored);
    throw InputError(vault_.uri() + "/pieces/" + name + " is missing or damaged; restore another version");
  }

  Vault vault_;
  fs::path folder_;
  const RestoreOptions& options_;
  FileSystem& files_ = FileSystem::local();
};

}  // namespace

store::Version back_up_to_objects(const store::Transaction& reading, const std::string& uri) {
  return Sender(reading, uri).run();
}

}  // namespace deltaic::database

std::uint64_t deltaic::restore(const std::string& uri, const std::filesystem::path& folder,
                               const RestoreOptions& options) {
  if (options.shards && (connectors::has_other_scheme(uri) || options.version))
    throw InputError("only a backup in a folder can be restored with shards; restore " + uri +
                     " to a folder first");
  if (options.shards) return database::restore_with_shards(uri, folder, *options.shards);
  if (!connectors::has_other_scheme(uri))
    throw InputError(uri + " is not in an object store; a backup in a folder is a store already, so open it");
  return database::Restorer(uri, folder, options).run();
}

/// A piece that no backup names stays, since it may be of one that is being made.
std::uint64_t deltaic::prune_backups(const std::string& uri, std::uint64_t keep) {
  if (!connectors::has_other_scheme(uri)) throw InputError(uri + " is not in an object store");
  if (keep == 0) throw InputError("keep at least one of the backups in " + uri);
  const database::Vault vault(uri);
  const std::vector<database::Vault::Backup>& backups = vault.backups();
  if (backups.empty()) throw InputError(vault.uri() + " holds no backup");
  if (backups.size() <= keep) return 0;
  const std::size_t old = backups.size() - keep;
  std::set<const StoredObject*> unneeded;
  for (std::size_t i = 0; i < backups.size(); ++i) {
    const std::optional<database::Manifest> manifest = vault.read_manifest(backups[i]);
    if (!manifest && i >= old) throw InputError(backups[i].object.uri + " is damaged; remove it first");
    if (!manifest) continue;
    for (const database::SavedFile& file : manifest->files) {
      for (const database::SavedPiece& piece : file.pieces) {
        const StoredObject* object = vault.find_piece(piece.name);
        i < old&& object != nullptr ? void(unneeded.insert(object)) : void(unneeded.erase(object));
      }
    }
  }
  // The old backups go last, so that a pruning which was cut short can go on.
  const std::vector<const StoredObject*> pieces(unneeded.begin(), unneeded.end());
  connectors::request_together(pieces.size(), [&](std::size_t i) { vault.remove(*pieces[i]); });
  connectors::request_together(old, [&](std::size_t i) { vault.remove(backups[i].object); });
  return old;
}
