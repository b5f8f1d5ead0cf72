#include "store/catalog/project.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "store/catalog/storage.hpp"

namespace deltaic::store {
namespace {

namespace fs = std::filesystem;

/// How far below its project's folder the store of format 1 is looked for.
constexpr int kDeepestStore = 3;

bool is_there(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

bool lies_in(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path without_last_slash(const fs::path& path) { return path.has_filename() ? path : path.parent_path(); }

fs::path real_path(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::weakly_canonical(fs::absolute(path), error);
  return without_last_slash(error ? fs::absolute(path).lexically_normal() : real);
}

bool holds_store(const fs::path& folder) { return is_there(folder / kCatalogFile); }

/// Many writers can share these.
bool is_pipe_or_device(const std::string& uri) {
  std::error_code error;
  return uri == "-" || uri == "/dev/stdout" || (uri.starts_with('/') && fs::is_other(uri, error));
}

/// A rename keeps this, and a copy's is later. Zero if the file system does not tell.
std::int64_t made_at([[maybe_unused]] const fs::path& folder) {
#ifdef STATX_BTIME
  struct statx found{};
  if (statx(AT_FDCWD, folder.c_str(), 0, STATX_BTIME, &found) == 0 && (found.stx_mask & STATX_BTIME) != 0)
    return found.stx_btime.tv_sec * 1'000'000'000 + found.stx_btime.tv_nsec;
#endif
  return 0;
}

/// The store that `home` is a copy of: at `former`, or where a folder above that was renamed or moved nearby.
std::optional<fs::path> find_original(const fs::path& former, const fs::path& home,
                                      const Project::StoreTest& is_twin) {
  if (holds_store(former)) return real_path(former) != home ? std::optional(former) : std::nullopt;
  fs::path gone = former;
  while (gone.has_relative_path() && !is_there(gone.parent_path())) gone = gone.parent_path();
  const fs::path below = former.lexically_relative(gone);
  std::error_code error;
  for (const fs::path& folder : {gone.parent_path(), home.parent_path().parent_path()}) {
    for (const auto& entry : fs::directory_iterator(folder, error)) {
      for (const fs::path& place : {entry.path() / below, entry.path() / gone.filename() / below}) {
        if (holds_store(place) && made_at(place) < made_at(home) && is_twin(place)) return real_path(place);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

fs::path without_wildcards(const fs::path& pattern) {
  fs::path path = pattern;
  while (path.string().find_first_of("*?[") != std::string::npos && !is_there(path))
    path = path.parent_path();
  return path;
}

Project::Project(const fs::path& store) : home_(real_path(store)) {}

std::string Project::stored(const std::string& path) const {
  if (!path.starts_with('/')) return path;
  std::error_code error;
  const fs::path here = fs::current_path(error);
  fs::path root = home_.parent_path();
  while (!error && !lies_in(here, root)) root = root.parent_path();
  if (!root.has_relative_path()) root = home_.parent_path();
  if (lies_in(path, root)) return fs::path(path).lexically_relative(home_);
  // A link may lead to the project. Any other is kept, as it may be pointed elsewhere.
  for (fs::path folder = path; folder.has_relative_path(); folder = folder.parent_path()) {
    if (real_path(folder) == root)
      return (root / fs::path(path).lexically_relative(folder)).lexically_normal().lexically_relative(home_);
  }
  return path;
}

std::string Project::resolve(const std::string& stored) const {
  return without_last_slash((home_ / stored).lexically_normal());
}

Connector Project::connector(const std::string& uri) const {
  const std::string form = stored(uri);
  return {.uri = form == uri ? uri : resolve(form), .home = home_, .is_in_project = form != uri};
}

bool Project::relocate(Connector& connector, Use use, const StoreTest& is_twin) const {
  if (connector.home == home_) return false;
  const std::string moved = connector.is_in_project
                                ? resolve(fs::path(connector.uri).lexically_relative(connector.home))
                                : connector.uri;
  const bool writes = use != Use::kReads && !is_pipe_or_device(connector.uri);
  const auto original = writes ? find_original(connector.home, home_, is_twin) : std::nullopt;
  const bool writes_in_copy = original.has_value();
  const bool store_went_alone =
      !is_there(without_wildcards(moved)) && is_there(without_wildcards(connector.uri));
  if (writes_in_copy) {
    if (moved == connector.uri || (store_went_alone && use == Use::kHasWritten)) return false;
    // A link may lead both to one file.
    const fs::path theirs = (*original / fs::path(moved).lexically_relative(home_)).lexically_normal();
    std::error_code error;
    if (real_path(theirs) == real_path(moved) || fs::equivalent(theirs, moved, error)) return false;
  }
  if (!store_went_alone || writes_in_copy) connector.uri = moved;
  connector.home = home_;
  return true;
}

std::optional<fs::path> Project::former_home(const std::string& path, const StoreTest& is_original) const {
  if (!path.starts_with('/')) return std::nullopt;
  const fs::path place = without_wildcards(path);
  const fs::path pattern = path;
  fs::path root = home_;
  for (int depth = 0; depth < kDeepestStore && root.has_relative_path(); ++depth) {
    root = root.parent_path();
    fs::path former_root;
    for (const fs::path& name : pattern) {
      former_root /= name;
      const fs::path former = former_root / home_.lexically_relative(root);
      if (holds_store(former) && real_path(former) != home_ && is_original(former)) return former;
      const bool has_moved = !is_there(place) && !is_there(former_root) && lies_in(place, former_root) &&
                             is_there(root / place.lexically_relative(former_root));
      // Any folder could be the one that has moved, unless something below it has the same name.
      if (has_moved && former_root != pattern) return former;
    }
  }
  return std::nullopt;
}

}  // namespace deltaic::store
