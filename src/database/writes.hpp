// Writes that take whole rows by value: from Arrow, without a query, and `SYNC`.
#pragma once

#include "database/connection.hpp"

namespace deltaic::database {

enum class WriteKind : std::uint8_t { kAppend, kMerge, kOverwrite, kZset };

struct WriteRequest {
  store::Name table;
  WriteKind kind = WriteKind::kAppend;
  std::vector<std::string> key;
  /// For a table that the write creates.
  bool key_is_checked = true;
  Retention retention;
};

/// Runs as one statement, and returns whether any row changed.
bool write_rows(Connection& connection, const WriteRequest& request, Rows rows);

/// Columns go by name if the query has all of the table's, and otherwise by position. Values are cast as by
/// `INSERT`. The result is the number of rows inserted and deleted.
Result sync_table(Connection& connection, const sql::Sync& statement);

/// Sets the bounds that `retention` has.
void set_retention(store::Transaction& transaction, store::ObjectId object, const Retention& retention);

}  // namespace deltaic::database
