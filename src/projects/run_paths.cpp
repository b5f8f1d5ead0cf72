#include "projects/run_paths.hpp"

#include "base/hash.hpp"

namespace deltaic::projects {

RunPaths::RunPaths(const store::Project& project, const std::vector<std::filesystem::path>& paths)
    : project_(project) {
  for (const std::filesystem::path& path : paths) stored_.push_back(stored(path));
}

std::string RunPaths::stored(const std::filesystem::path& path) const {
  if (path.empty()) return {};
  const std::filesystem::path whole = absolute(path).lexically_normal();
  return project_.stored(whole.has_filename() ? whole : whole.parent_path());
}

bool RunPaths::covers(const std::string& path) const {
  return !path.empty() && std::ranges::any_of(stored_, [&](const std::string& own) {
    return (project_.resolve(path) + "/")
        .starts_with((std::filesystem::path(project_.resolve(own)) / "").string());
  });
}

bool RunPaths::is_gone(const std::string& path) const {
  std::error_code unknown;
  return !path.empty() && std::filesystem::status(project_.resolve(path), unknown).type() ==
                              std::filesystem::file_type::not_found;
}

std::uint64_t RunPaths::identity() const {
  std::string text;
  for (const std::string& path : stored_) text += path + '\0';
  return hash64(text);
}

std::string RunPaths::name() const {
  if (stored_.empty()) return "script";
  const std::filesystem::path first = project_.resolve(stored_.front());
  const std::filesystem::path near = first.lexically_relative(project_.home().parent_path());
  return (*near.begin() == ".." ? first : near).string() +
         (stored_.size() > 1 ? " and " + std::to_string(stored_.size() - 1) + " more" : "");
}

}  // namespace deltaic::projects
