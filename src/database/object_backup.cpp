#include "database/object_backup.hpp"

#include <fstream>
#include <regex>

#include "base/hash.hpp"
#include "connectors/contract/uri.hpp"
#include "connectors/plugins/objects.hpp"
#include "deltaic/restore.hpp"
#include "store/files/record.hpp"
#include "store/upkeep/backup.hpp"

namespace deltaic::database {
namespace {

namespace fs = std::filesystem;

/// The catalog changes here and there, and no other file ever does.
constexpr std::uint64_t kCatalogPiece = 256 << 10;
constexpr std::uint64_t kDataPiece = 8 << 20;
constexpr std::size_t kPiecesTogether = 8;

std::string piece_name(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return duckdb::StringUtil::Format("%016x%016x", hash.high64, hash.low64);
}

struct SavedFile {
  /// Within the folder of data, or empty for the catalog.
  std::string name;
  std::vector<std::string> pieces;

  std::uint64_t piece_size() const { return name.empty() ? kCatalogPiece : kDataPiece; }
};

/// The backups at one URI.
class Vault {
 public:
  struct Backup {
    StoredObject object;
    std::uint64_t number = 0;
    store::Version version = 0;
    std::array<std::string, 2> identities;
  };

  explicit Vault(const std::string& given) : uri(connectors::absolute_uri(given)), objects(uri, "") {
    static const std::regex kName(R"(/backups/(\d{9})-(\d{1,18})-(\w+)-(\w+))");
    const auto listed = objects.list(uri);
    for (const StoredObject& object : listed.value_or(std::vector<StoredObject>())) {
      const std::string name = object.uri.substr(std::min(uri.size(), object.uri.size()));
      if (std::smatch parts; std::regex_match(name, parts, kName)) {
        backups.push_back({object, std::stoull(parts[1]), std::stoull(parts[2]), {parts[3], parts[4]}});
      } else if (name.starts_with("/pieces/")) {
        pieces[fs::path(name).filename()] = object;
      } else if (!name.ends_with('/')) {
        stranger = object.uri;
      }
    }
    std::ranges::sort(backups, {}, &Backup::number);
  }

  void put(std::string_view bytes, const std::string& name) {
    const fs::path file = scratch_.path_of({.id = scratch_.allocate_id()});
    scratch_.files().create(file)->append(bytes);
    objects.put(file, uri + name);
    scratch_.files().remove(file);
  }

  std::string get(const StoredObject& object) const {
    const connectors::FetchedObject fetched = objects.fetch(object);
    if (!fetched.file) throw InputError(object.uri + " is gone");
    return fetched.file->read_at(0, fetched.object.size);
  }

  fs::path scratch_file() { return scratch_.folder() / store::kCatalogFile; }

  const std::string uri;
  const connectors::Objects objects;
  std::vector<Backup> backups;
  std::map<std::string, StoredObject> pieces;
  /// An object that is no part of a backup.
  std::string stranger;

 private:
  store::ScratchFolder scratch_;
};

std::string short_identity(const std::string& identity) { return piece_name(identity).substr(0, 16); }

class Sender {
 public:
  Sender(const store::Transaction& reading, const std::string& uri) : reading_(reading), vault_(uri) {}

  store::Version run() {
    const std::string own = short_identity(store::catalog_to_copy(reading_).identity());
    const auto is_ours = [&](const Vault::Backup& backup) {
      return std::ranges::count(backup.identities, own) > 0;
    };
    if (!vault_.stranger.empty())
      throw InputError("cannot back up to " + vault_.uri + ", which holds " + vault_.stranger +
                       "; name a new place");
    if (!vault_.backups.empty() && std::ranges::none_of(vault_.backups, is_ours))
      throw InputError(vault_.uri + " holds the backups of another store; name a new place");

    const store::CatalogCopy copy =
        store::copy_catalog(reading_, vault_.scratch_file(), [&](const Blob& blob) {
          add({reading_.storage().blobs().path_of(blob.ref()).filename()}, blob.size(),
              [&](std::uint64_t offset, std::uint64_t size) { return blob.read(offset, size); });
          blob.check_reads();
        });
    const auto catalog = FileSystem::local().map(vault_.scratch_file());
    add({}, catalog->bytes().size(),
        [&](std::uint64_t offset, std::uint64_t) { return &catalog->bytes()[offset]; });
    send_waiting();

    store::RecordWriter out;
    out.number(copy.snapshot->sequence);
    out.list(files_, [](store::RecordWriter& item, const SavedFile& file) {
      item.bytes(file.name);
      item.list(file.pieces, [](store::RecordWriter& piece, const std::string& name) { piece.bytes(name); });
    });
    const std::string record = out.finish();
    const std::uint64_t number = vault_.backups.empty() ? 1 : vault_.backups.back().number + 1;
    vault_.put(piece_name(record) + record,
               duckdb::StringUtil::Format("/backups/%09d-%d-%s-%s", number, copy.snapshot->version, own,
                                          short_identity(copy.identity)));
    return copy.snapshot->version;
  }

 private:
  void add(SavedFile file, std::uint64_t size,
           const std::function<const char*(std::uint64_t, std::uint64_t)>& read) {
    for (std::uint64_t offset = 0; offset < size; offset += file.piece_size()) {
      reading_.check_interrupt();
      const std::uint64_t length = std::min(file.piece_size(), size - offset);
      const std::string_view bytes(read(offset, length), length);
      const std::string& name = file.pieces.emplace_back(piece_name(bytes));
      if (std::exchange(vault_.pieces[name].size, length) != length) waiting_.emplace_back(name, bytes);
      if (waiting_.size() == kPiecesTogether) send_waiting();
    }
    files_.push_back(std::move(file));
  }

  void send_waiting() {
    connectors::request_together(waiting_.size(), [&](std::size_t i) {
      vault_.put(waiting_[i].second, "/pieces/" + waiting_[i].first);
    });
    waiting_.clear();
  }

  const store::Transaction& reading_;
  Vault vault_;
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
    const std::string signed_record = vault_.get(backup.object);
    const std::string record = signed_record.substr(std::min(signed_record.size(), piece_name("").size()));
    if (signed_record != piece_name(record) + record) throw InputError(backup.object.uri + " is damaged");
    store::RecordReader in(record);
    const std::uint64_t sequence = in.number();
    const std::vector<SavedFile> saved = in.list([](store::RecordReader& item) {
      return SavedFile{item.text(), item.list([](store::RecordReader& piece) { return piece.text(); })};
    });

    prepare_folder();
    std::set<std::string> names;
    for (const SavedFile& file : saved) {
      if (file.name.find_first_of(std::string_view("/\0", 2)) != std::string::npos ||
          file.name.starts_with('.'))
        throw InputError(backup.object.uri + " is damaged");
      names.insert(file.name);
      restore(file);
    }
    for (const std::string& name : files_.list(folder_ / store::kDataFolder)) {
      if (!names.contains(name)) files_.remove(folder_ / store::kDataFolder / name);
    }
    store::complete_copy(folder_, sequence);
    return backup.version;
  }

 private:
  const Vault::Backup& choose() const {
    std::string versions;
    for (auto backup = vault_.backups.rbegin(); backup != vault_.backups.rend(); ++backup) {
      if (options_.version.value_or(backup->version) == backup->version) return *backup;
      if (versions.size() < 200) versions += (versions.empty() ? "" : ", ") + std::to_string(backup->version);
    }
    throw InputError(vault_.uri + " holds no backup" +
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
    const std::string& name = file.pieces[number];
    std::string bytes;
    for (const fs::path& path : near) {
      std::ifstream local(path, std::ios::binary);
      bytes.resize(local ? file.piece_size() : 0);
      local.seekg(static_cast<std::streamoff>(number * file.piece_size()));
      bytes.resize(local.read(bytes.data(), std::ssize(bytes)).gcount());
      if (piece_name(bytes) == name) return bytes;
    }
    const auto stored = vault_.pieces.find(name);
    if (stored != vault_.pieces.end()) bytes = vault_.get(stored->second);
    if (piece_name(bytes) != name)
      throw InputError(vault_.uri + "/pieces/" + name + " is missing or damaged; restore another version");
    return bytes;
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
  if (!connectors::has_other_scheme(uri))
    throw InputError(uri + " is not in an object store; a backup in a folder is a store already, so open it");
  return database::Restorer(uri, folder, options).run();
}
