// The table of the files that a function has read beside its records. A result is good only while they stay.
//
// Each row has the key of the result that depends on the file, or NULL if all do; the `path`; the `etag` that
// spares reading it again; and the `digest` of its content, which is empty for a file that was missing.
#pragma once

#include <map>

#include "frames/chains/relation.hpp"
#include "frames/chains/workspace.hpp"

namespace deltaic::frames::chains {

class OpenedFiles {
 public:
  /// Finds out which of the files have changed.
  OpenedFiles(Workspace& workspace, const std::string& stem);

  /// Whether files went into a table of results, which may be any dataset's.
  static bool went_into(const store::Transaction& transaction, const store::Object& results);

  bool outdates_all() const { return outdates_all_; }
  /// The condition on the stored results that a change has outdated, if there are any.
  std::optional<std::string> outdated() const;
  /// Forgets the changed files, and those that no result in the table `results` depends on.
  void prune(const store::Transaction& transaction, const std::string& results) const;

  void add(std::optional<duckdb::uhugeint_t> key, const std::string& path);
  /// Stores what was added. Call it before the results are stored.
  void write();

 private:
  struct Stamp {
    /// In its stored form.
    std::string path;
    std::string etag;
    std::string digest;
  };

  Stamp stamp_of(const std::string& path) const;

  Workspace& workspace_;
  store::Name name_;
  std::chrono::nanoseconds start_ = std::chrono::system_clock::now().time_since_epoch();
  /// As SQL literals.
  Texts changed_;
  bool outdates_all_ = false;
  std::map<std::string, Stamp> stamps_;
  std::vector<std::pair<duckdb::Value, std::string>> unwritten_;
};

}  // namespace deltaic::frames::chains
