// What keeps a remote client to the store.
//
// DuckDB's own switches hold for a whole instance, which the client shares with the store's sources and
// sinks. So three guards look at the session instead. Text is checked before it is bound, as binding a call
// can already act. A bound plan is checked for what DuckDB's own views and macros brought in. And each path
// is checked when it is used.
//
// Others bind a stored definition again without these guards, so none may compute the name of what it reads.
#pragma once

#include <filesystem>

#include <duckdb.hpp>

namespace deltaic::sql {

/// Refusals are DuckDB's `PermissionException`.
class Confinement {
 public:
  using Paths = std::vector<std::filesystem::path>;

  /// Files may be read and written below `open`, except at or below `closed`.
  Confinement(const Paths& open, const Paths& closed);

  bool allows(const std::string& path) const;
  void check_path(const std::string& path) const;
  /// Of a script, or of a definition that one uses.
  void check_text(duckdb::DatabaseInstance& duckdb, const std::string& text) const;

  /// That of the session for which a context works, or null.
  static const Confinement* of(duckdb::ClientContext& context);
  /// The file system that an instance needs, and once it has started, its guard of plans.
  static duckdb::unique_ptr<duckdb::FileSystem> file_system();
  static void guard_plans(duckdb::DatabaseInstance& duckdb);

  [[noreturn]] static void refuse(const std::string& what);

 private:
  Paths open_;
  Paths closed_;
};

}  // namespace deltaic::sql
