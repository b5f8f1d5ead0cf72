#pragma once

#include "connectors/postgres/pg_connection.hpp"

namespace deltaic::connectors {

/// A sink's table as SQL, with its schema. The table need not exist.
struct PgTableName {
  PgTableName(PgConnection& connection, const std::string& given);

  std::string schema;
  std::string whole;
};

/// A table's row in `deltaic_progress` of its schema, which commits with each delivery.
class PgProgress {
 public:
  struct Entry {
    /// Whether the table of that name is the one that was written.
    bool is_same_table = false;
    /// The last delivery: its sink, its number among that sink's, and its random token.
    std::string sink;
    std::int64_t number = 0;
    std::string token;
    /// How many rows it left.
    std::int64_t rows = 0;
    /// Whether a sink created the table, and so may change its types.
    bool is_made = false;
    /// The columns that are written, and the index that was made to find rows.
    std::vector<std::string> columns;
    std::string index;
  };

  /// Creates `deltaic_progress` if need be.
  PgProgress(PgConnection& connection, const PgTableName& table);

  /// As it is committed now.
  Entry read();
  /// In a transaction: ends any delivery of an earlier writer, and fences that off once this commits.
  void take_over();
  /// In a transaction: keeps others from taking over until it ends. False if one has.
  bool hold();
  void write(const Entry& entry);

 private:
  PgConnection& connection_;
  std::string table_;
  std::string progress_;
  /// Names this session.
  std::string writer_;
};

}  // namespace deltaic::connectors
