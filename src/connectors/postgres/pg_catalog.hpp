// What PostgreSQL's catalog says about the tables of sources. The log does not show DDL, so this does.
#pragma once

#include "connectors/contract/database_input.hpp"
#include "connectors/postgres/pg_values.hpp"

namespace deltaic::connectors {

/// Stands for all that can change a table's rows without a word in the log. It is stored.
struct TableMark {
  /// A hash of the table's identity, its columns and its key.
  std::uint64_t shape = 0;
  /// By oid, a hash of where each relation with rows is stored, and of how it is published.
  std::map<std::int64_t, std::uint64_t> leaves;
  /// Hashes of the labels of its enums, and of the fields of its composite types.
  std::set<std::uint64_t> labels;

  static TableMark decode(const std::string& bytes);
  std::string encode() const;
  /// Why the log does not lead from the rows of then to those of now, or empty. New leaves are no such cause.
  std::string break_since(const TableMark& then) const;
};

struct PgTable {
  struct Column {
    std::string name;
    std::int64_t oid = 0;
    PgType type;
  };
  /// The table itself, or one of its partitions.
  struct Leaf {
    std::int64_t oid = 0;
    std::string name;
    bool is_published = false;
  };

  /// Why it cannot be followed, with the remedy. If there is such a cause, nothing else counts.
  std::string obstacle;
  /// With its schema, as SQL.
  std::string name;
  /// Those that the source takes.
  std::vector<Column> columns;
  std::vector<std::size_t> key;
  /// The generated columns, which the log lacks.
  std::vector<std::string> left_out;
  std::vector<Leaf> leaves;
  TableMark mark;
};

class PgCatalog {
 public:
  /// It sets the connection up for queries on the catalog.
  PgCatalog(PgConnection& connection, std::string publication);

  /// The tables as they are now.
  std::vector<PgTable> survey(std::span<const FollowedTable> sources);
  /// The source's columns and key. It reads some rows if only they can tell a type.
  TableShape shape_of(const PgTable& table, const FollowedTable& source, const Warn& warn);

 private:
  void add_labels(std::vector<PgTable>& tables);
  duckdb::LogicalType decimal_for(const PgTable& table, const PgTable::Column& column,
                                  const store::Column* current, const Warn& warn);

  PgConnection& connection_;
  std::string publication_;
  PgTypes types_;
};

/// An `InputError` with the remedy, unless the server and the user can make a slot and a publication.
void check_can_follow(PgConnection& connection, const PgAddress& address);

}  // namespace deltaic::connectors
