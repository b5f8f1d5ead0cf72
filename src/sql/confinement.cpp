#include "sql/confinement.hpp"

#include <duckdb/common/file_opener.hpp>
#include <duckdb/common/memory_mapped_file.hpp>
#include <duckdb/common/multi_file/multi_file_list.hpp>
#include <duckdb/common/virtual_file_system.hpp>

#include "sql/session.hpp"

namespace deltaic::sql {
namespace {

/// Links are followed, so that none leads out of a folder.
std::filesystem::path real_path(const std::filesystem::path& path) {
  std::error_code unknown;
  const std::filesystem::path real = weakly_canonical(absolute(path, unknown), unknown);
  return real.has_filename() ? real : real.parent_path();
}

bool is_below_any(const std::filesystem::path& path, const Confinement::Paths& folders) {
  return std::ranges::any_of(folders, [&](const std::filesystem::path& folder) {
    return std::ranges::mismatch(folder, path).in1 == folder.end();
  });
}

class GuardedFiles final : public duckdb::VirtualFileSystem {
  using Base = duckdb::VirtualFileSystem;
  using Opener = duckdb::optional_ptr<duckdb::FileOpener>;
  using File = duckdb::OpenFileInfo;
  using Path = const std::string&;

  static const Confinement* confinement_of(Opener opener) {
    auto context = duckdb::FileOpener::TryGetClientContext(opener);
    return context ? Confinement::of(*context) : nullptr;
  }

  static Path checked(Path path, Opener opener) {
    if (const Confinement* confinement = confinement_of(opener)) confinement->check_path(path);
    return path;
  }

 public:
  GuardedFiles() : Base(CreateLocal()) {}

  duckdb::unique_ptr<duckdb::FileHandle> OpenFileExtended(const File& file, duckdb::FileOpenFlags flags,
                                                          Opener opener) override {
    checked(file.path, opener);
    return Base::OpenFileExtended(file, flags, opener);
  }
  duckdb::unique_ptr<duckdb::MemoryMappedFile> MemoryMapFile(const File& file, duckdb::FileOpenFlags flags,
                                                             const duckdb::MMapOptions& options,
                                                             Opener opener) override {
    checked(file.path, opener);
    return Base::MemoryMapFile(file, flags, options, opener);
  }
  duckdb::optional<duckdb::FileMetadata> GetStatsIfExists(const File& file, Opener opener) override {
    checked(file.path, opener);
    return Base::GetStatsIfExists(file, opener);
  }
  duckdb::unique_ptr<duckdb::MultiFileList> GlobFilesExtended(Path path, const duckdb::FileGlobInput& input,
                                                              Opener opener) override {
    return Base::GlobFilesExtended(checked(path, opener), input, opener);
  }
  bool ListFilesExtended(Path path, const std::function<void(File&)>& visit, Opener opener) override {
    return Base::ListFilesExtended(checked(path, opener), visit, opener);
  }
  /// DuckDB asks this of each unknown table that has a schema.
  bool FileExists(Path path, Opener opener) override {
    const Confinement* confinement = confinement_of(opener);
    return (confinement == nullptr || confinement->allows(path)) && Base::FileExists(path, opener);
  }
  bool IsPipe(Path path, Opener opener) override { return Base::IsPipe(checked(path, opener), opener); }
  bool DirectoryExists(Path path, Opener opener) override {
    return Base::DirectoryExists(checked(path, opener), opener);
  }
  void CreateDirectory(Path path, Opener opener) override {
    Base::CreateDirectory(checked(path, opener), opener);
  }
  bool CreateDirectoryExtended(Path path, const duckdb::CreateDirectoryOptions& options,
                               Opener opener) override {
    return Base::CreateDirectoryExtended(checked(path, opener), options, opener);
  }
  void CreateDirectoriesRecursive(Path path, Opener opener) override {
    Base::CreateDirectoriesRecursive(checked(path, opener), opener);
  }
  void RemoveDirectory(Path path, Opener opener) override {
    Base::RemoveDirectory(checked(path, opener), opener);
  }
  bool RemoveDirectoryExtended(Path path, const duckdb::RemoveDirectoryOptions& options,
                               Opener opener) override {
    return Base::RemoveDirectoryExtended(checked(path, opener), options, opener);
  }
  void MoveFile(Path from, Path to, Opener opener) override {
    Base::MoveFile(checked(from, opener), checked(to, opener), opener);
  }
  void RemoveFile(Path path, Opener opener) override { Base::RemoveFile(checked(path, opener), opener); }
  bool TryRemoveFile(Path path, Opener opener) override {
    return Base::TryRemoveFile(checked(path, opener), opener);
  }
  void RemoveFiles(const duckdb::vector<std::string>& paths, Opener opener) override {
    for (Path path : paths) checked(path, opener);
    Base::RemoveFiles(paths, opener);
  }
};

}  // namespace

Confinement::Confinement(const Paths& open, const Paths& closed) {
  std::ranges::transform(open, std::back_inserter(open_), real_path);
  std::ranges::transform(closed, std::back_inserter(closed_), real_path);
}

bool Confinement::allows(const std::string& path) const {
  // DuckDB gives these another meaning than the system does, and a glob can lead anywhere before a `..`.
  const bool is_plain = !path.starts_with('~') && !path.starts_with("file:") &&
                        path.find("://") == std::string::npos && path.find('\\') == std::string::npos &&
                        path.find('\0') == std::string::npos &&
                        std::ranges::count(std::filesystem::path(path), "..") == 0;
  const std::filesystem::path real = real_path(path);
  return is_plain && is_below_any(real, open_) && !is_below_any(real, closed_);
}

void Confinement::check_path(const std::string& path) const {
  if (allows(path)) return;
  throw duckdb::PermissionException(
      "a client of the server cannot reach the file %s; --allow-path opens a folder, but never the store's",
      path);
}

const Confinement* Confinement::of(duckdb::ClientContext& context) {
  const Session* session = Session::find(context);
  return session != nullptr ? session->confinement.load() : nullptr;
}

duckdb::unique_ptr<duckdb::FileSystem> Confinement::file_system() {
  return duckdb::make_uniq<GuardedFiles>();
}

void Confinement::refuse(const std::string& what) {
  throw duckdb::PermissionException("a client of the server reaches only the store, and cannot %s", what);
}

}  // namespace deltaic::sql
