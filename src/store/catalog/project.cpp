#include "store/catalog/project.hpp"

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

bool Project::relocate(Connector& connector, Use use) const {
  if (connector.home == home_) return false;
  const bool is_copy = holds_store(connector.home) && real_path(connector.home) != home_;
  const std::string moved = connector.is_in_project
                                ? resolve(fs::path(connector.uri).lexically_relative(connector.home))
                                : connector.uri;
  const bool writes_in_copy = use != Use::kReads && is_copy && !is_pipe_or_device(connector.uri);
  const bool store_went_alone =
      !is_there(without_wildcards(moved)) && is_there(without_wildcards(connector.uri));
  if (writes_in_copy && (moved == connector.uri || (store_went_alone && use == Use::kHasWritten)))
    return false;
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
