#pragma once

#include <duckdb/planner/operator/logical_copy_to_file.hpp>
#include <filesystem>
#include "sql/session.hpp"

namespace deltaic::projects {

/// While it lives, a `COPY ... TO` of the session writes to a hidden folder beside its file. Whatever has not
/// been published goes with it. A device, a pipe or an address is written at once.
class StagedFiles {
 public:
  explicit StagedFiles(sql::Session& session);
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  /// Renames each file into its place.
  void publish();

 private:
  struct Output {
    /// Holds the file or folder under its own name, which may tell its compression.
    std::filesystem::path stage;
    /// The files that `OVERWRITE` removes from a folder.
    std::set<std::filesystem::path> outdated;
  };

  void redirect(duckdb::LogicalOperator& plan);
  void stage(duckdb::LogicalCopyToFile& copy);
  void refuse_reading(const duckdb::Value& path) const;

  duckdb::ClientContext& context_;
  /// By their absolute paths.
  std::map<std::filesystem::path, Output> outputs_;
  sql::Session::Watching watching_;
};

}  // namespace deltaic::projects
