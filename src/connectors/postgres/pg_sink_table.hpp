#pragma once

#include "connectors/contract/output.hpp"
#include "connectors/postgres/pg_progress.hpp"

namespace deltaic::connectors {

/// The statements on a sink's table, all for the transaction of a delivery.
///
/// Rows that are to change others go through a temporary table, the stage, with a number behind each. With a
/// key, that is its place in the delivery, and negative for a delete. Without, it is how many copies of the
/// row go.
class PgSinkTable {
 public:
  /// Creates the table, or gives it the columns, and notes what it did in `entry`. If `columns` are those of
  /// a whole delivery, the table must have been emptied.
  PgSinkTable(PgConnection& connection, PgTableName name, const Output::Columns& columns,
              PgProgress::Entry& entry);

  /// The names that the columns have there.
  const std::vector<std::string>& names() const { return names_; }

  /// These start a copy.
  void copy_to_table();
  void copy_to_stage();

  /// Returns how many rows it has found and deleted.
  std::int64_t retract_staged(PgProgress::Entry& entry);
  /// Returns by how many rows the table has grown.
  std::int64_t upsert_staged(PgProgress::Entry& entry);

 private:
  void create();
  void alter(const std::map<std::string, std::string>& found, bool is_whole, const PgProgress::Entry& entry);
  /// Of a row of the table or of the stage, whose columns have these names.
  std::string hash_of(const std::vector<std::string>& columns) const;
  std::string index_name() const;
  void ensure_index(PgProgress::Entry& entry);

  PgConnection& connection_;
  PgTableName name_;
  std::vector<std::string> names_;
  std::vector<std::string> types_;
  std::vector<std::size_t> key_;
  /// The columns by whose hash a row is found, where there is no key.
  std::vector<std::size_t> hashed_;
  /// As SQL: the columns, and those of the stage.
  std::vector<std::string> columns_;
  std::vector<std::string> staged_;
  bool has_stage_ = false;
  bool has_index_ = false;
};

}  // namespace deltaic::connectors
