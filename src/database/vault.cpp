#include "database/vault.hpp"

#include <regex>

#include "base/hash.hpp"
#include "connectors/contract/uri.hpp"
#include "store/files/record.hpp"

namespace deltaic::database {

std::string hash_text(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return duckdb::StringUtil::Format("%016x%016x", hash.high64, hash.low64);
}

Vault::Vault(const std::string& uri) : uri_(connectors::absolute_uri(uri)), objects_(uri_, "") { list(); }

void Vault::list() {
  static const std::regex kName(R"(/backups/(\d{9})-(\d{1,18})-(\w+)-(\w+))");
  backups_.clear();
  pieces_.clear();
  for (const StoredObject& object : objects_.list(uri_).value_or(std::vector<StoredObject>())) {
    const std::string name = object.uri.substr(std::min(uri_.size(), object.uri.size()));
    // A file system with folders may keep the draft of a put that was cut short.
    const bool is_draft = name.starts_with("/backups/.");
    if (std::smatch parts; std::regex_match(name, parts, kName)) {
      backups_.push_back({object, std::stoull(parts[1]), std::stoull(parts[2]), {parts[3], parts[4]}});
    } else if (name.starts_with("/pieces/")) {
      pieces_[std::filesystem::path(name).filename()] = object;
    } else if (!name.ends_with('/') && !is_draft) {
      stranger_ = object.uri;
    }
  }
  std::ranges::sort(backups_, {}, &Backup::number);
}

const StoredObject* Vault::find_piece(const std::string& name) const {
  const auto found = pieces_.find(name);
  return found == pieces_.end() ? nullptr : &found->second;
}

std::optional<Manifest> Vault::read_manifest(const Backup& backup) const {
  const std::string hashed = get(backup.object);
  const std::string record = hashed.substr(std::min(hashed.size(), hash_text("").size()));
  if (hashed != hash_text(record) + record) return std::nullopt;
  const auto read_saved_piece = [](store::RecordReader& item) {
    return SavedPiece{item.text(), item.text()};
  };
  store::RecordReader in(record);
  return Manifest{in.number(), in.list([&](store::RecordReader& item) {
                    return SavedFile{item.text(), item.text(), item.list(read_saved_piece)};
                  })};
}

std::optional<std::string> Vault::read_piece(const std::string& name) const {
  const StoredObject* object = find_piece(name);
  std::string bytes = object != nullptr ? get(*object) : "";
  return hash_text(bytes) == name ? std::optional(std::move(bytes)) : std::nullopt;
}

void Vault::put_piece(const std::string& name, std::string_view bytes) const {
  put("/pieces/" + name, bytes);
}

void Vault::add_backup(const Manifest& manifest, store::Version version,
                       const std::array<std::string, 2>& identities) const {
  store::RecordWriter out;
  out.number(manifest.sequence);
  out.list(manifest.files, [](store::RecordWriter& of_file, const SavedFile& file) {
    of_file.bytes(file.name);
    of_file.bytes(file.checksums);
    of_file.list(file.pieces, [](store::RecordWriter& of_piece, const SavedPiece& piece) {
      of_piece.bytes(piece.name);
      of_piece.bytes(piece.version);
    });
  });
  const std::string record = out.finish();
  const std::uint64_t number = backups_.empty() ? 1 : backups_.back().number + 1;
  put(duckdb::StringUtil::Format("/backups/%09d-%d-%s-%s", number, version, identities[0], identities[1]),
      hash_text(record) + record);
}

void Vault::put(const std::string& name, std::string_view bytes) const {
  const connectors::OpenFile file(connectors::open_nameless_file(), uri_ + name);
  file.write(bytes);
  objects_.put(file.shared_path(), uri_ + name);
}

std::string Vault::get(const StoredObject& object) const {
  const connectors::FetchedObject fetched = objects_.fetch(object);
  return fetched.file ? fetched.file->read_at(0, fetched.object.size) : "";
}

}  // namespace deltaic::database
