// Backups in an object store. Below their URI are
//
//   pieces/HASH                          a part of a file, named by its bytes, which backups share
//   backups/NUMBER-VERSION-STORE-COPY    a hash, and a record of the `Manifest` that it is of
//
// The second is written last, so a backup is there whole or not at all. NUMBER counts the backups, and the
// last two are the identities of the store and of any that is restored from this backup.
#pragma once

#include <array>
#include <map>

#include "connectors/plugins/objects.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::database {

/// Also the name of a piece with these bytes.
std::string hash_text(std::string_view bytes);

struct SavedPiece {
  std::string name;
  /// That of its object when it was known to be sound.
  std::string version;
};

struct SavedFile {
  /// Within the folder of data, or empty for the catalog.
  std::string name;
  /// A hash of the checksums of its pages, which tells without reading it whether a file is this one.
  std::string checksums;
  std::vector<SavedPiece> pieces;

  /// The catalog changes here and there, and no other file ever does.
  std::uint64_t piece_size() const { return name.empty() ? 256 << 10 : 8 << 20; }
};

struct Manifest {
  /// Of the last commit.
  std::uint64_t sequence = 0;
  std::vector<SavedFile> files;
};

/// The backups at one URI, as they were last listed.
class Vault {
 public:
  struct Backup {
    StoredObject object;
    std::uint64_t number = 0;
    store::Version version = 0;
    std::array<std::string, 2> identities;
  };

  explicit Vault(const std::string& uri);
  void list();

  const std::string& uri() const { return uri_; }
  /// The oldest first.
  const std::vector<Backup>& backups() const { return backups_; }
  /// An object that is no part of a backup, or empty.
  const std::string& stranger() const { return stranger_; }
  /// Null if it is not there.
  const StoredObject* find_piece(const std::string& name) const;

  /// These two give none for what is missing or damaged.
  std::optional<Manifest> read_manifest(const Backup& backup) const;
  std::optional<std::string> read_piece(const std::string& name) const;

  void put_piece(const std::string& name, std::string_view bytes) const;
  void add_backup(const Manifest& manifest, store::Version version,
                  const std::array<std::string, 2>& identities) const;
  void remove(const StoredObject& object) const { objects_.remove(object.uri); }

 private:
  void put(const std::string& name, std::string_view bytes) const;
  /// Empty if it is gone.
  std::string get(const StoredObject& object) const;

  std::string uri_;
  connectors::Objects objects_;
  std::vector<Backup> backups_;
  std::map<std::string, StoredObject> pieces_;
  std::string stranger_;
};

}  // namespace deltaic::database
