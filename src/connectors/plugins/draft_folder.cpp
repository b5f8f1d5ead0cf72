#include "connectors/plugins/draft_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cstring>

#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

constexpr const char* kDraftPrefix = "deltaic-draft-";

/// False if the folder is in use, is gone, or is another user's.
bool take_draft_folder(const std::filesystem::path& path, std::optional<OpenFile>& lock) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  if (descriptor < 0) return false;
  lock.emplace(descriptor, path);
  struct stat found{};
  return flock(descriptor, LOCK_EX | LOCK_NB) == 0 && lstat(path.c_str(), &found) == 0 &&
         found.st_uid == geteuid();
}

}  // namespace

DraftFolder::DraftFolder() {
  // Until a new one is locked, another process may take it for abandoned.
  constexpr int kMostTries = 10;
  for (int tries = 0; tries < kMostTries; ++tries) {
    std::string name = std::filesystem::temp_directory_path() / (std::string(kDraftPrefix) + "XXXXXX");
    if (mkdtemp(name.data()) == nullptr)
      throw InputError("cannot create " + name + ": " + std::strerror(errno));
    path_ = name;
    if (take_draft_folder(path_, lock_)) return;
    rmdir(name.c_str());
  }
  throw InputError("cannot lock " + path_.string() + "; set TMPDIR to a local folder");
}

DraftFolder::~DraftFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void DraftFolder::remove_abandoned() {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(std::filesystem::temp_directory_path(), ignored)) {
    std::optional<OpenFile> lock;
    if (entry.path().filename().string().starts_with(kDraftPrefix) && take_draft_folder(entry.path(), lock))
      std::filesystem::remove_all(entry.path(), ignored);
  }
}

}  // namespace deltaic::connectors
