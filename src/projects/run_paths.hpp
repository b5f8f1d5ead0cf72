#pragma once

#include <filesystem>
#include "store/catalog/project.hpp"

namespace deltaic::projects {

/// The files and folders that a run was given. A store keeps their paths as it keeps those of sources, so a
/// project may move with its store.
class RunPaths {
 public:
  RunPaths(const store::Project& project, const std::vector<std::filesystem::path>& paths);

  /// In the form in which a store keeps it.
  std::string stored(const std::filesystem::path& path) const;
  const std::vector<std::string>& all_stored() const { return stored_; }
  /// Whether a stored path is one of them, or lies in one.
  bool covers(const std::string& path) const;
  bool is_gone(const std::string& path) const;
  /// The same for all runs of these paths.
  std::uint64_t identity() const;
  /// For people.
  std::string name() const;

 private:
  const store::Project& project_;
  std::vector<std::string> stored_;
};

}  // namespace deltaic::projects
