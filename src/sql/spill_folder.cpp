#include "sql/spill_folder.hpp"

#include <sys/stat.h>

#include <cstring>
#include <filesystem>
#include <random>

#include <duckdb/common/local_file_system.hpp>

namespace deltaic::sql {
namespace {

class PrivateFolderSystem final : public duckdb::LocalFileSystem {
 public:
  explicit PrivateFolderSystem(std::string folder) : folder_(std::move(folder)) {}

  std::string GetName() const override { return "DeltaicSpillFolder"; }
  bool CanHandleFile(const std::string& path) override { return path == folder_; }

  bool CreateDirectoryExtended(const std::string& folder, const duckdb::CreateDirectoryOptions& /*options*/,
                               duckdb::optional_ptr<duckdb::FileOpener> /*opener*/) override {
    if (::mkdir(folder.c_str(), S_IRWXU) == 0) return true;
    throw duckdb::IOException("cannot create %s: %s", folder, std::strerror(errno));
  }

 private:
  std::string folder_;
};

}  // namespace

std::string spill_folder_name() {
  std::random_device random;
  const std::string name = "deltaic-spill-" + std::to_string(random()) + "-" + std::to_string(random());
  return std::filesystem::temp_directory_path() / name;
}

void keep_private(duckdb::DatabaseInstance& duckdb, const std::string& spill_folder) {
  duckdb.GetFileSystem().RegisterSubSystem(duckdb::make_uniq<PrivateFolderSystem>(spill_folder));
}

}  // namespace deltaic::sql
