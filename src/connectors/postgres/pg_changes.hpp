#pragma once

#include <deque>
#include <unordered_map>

#include "connectors/postgres/pg_message.hpp"
#include "connectors/postgres/pg_records.hpp"

namespace deltaic::connectors {

/// Sorts the messages of `pgoutput` that are about rows into a block for each table. A message that does not
/// fit what the catalog said of its table is a `StartAgain`.
class PgChanges {
 public:
  struct Target {
    /// As in `Block::table`.
    std::size_t number = 0;
    PgTable table;
    /// The oids of the leaves whose changes it takes.
    std::vector<std::int64_t> leaves;
    std::shared_ptr<const RecordFormat> format;
    /// A new row may be turned away, and the old one must go all the same.
    bool splits_updates = false;
  };

  /// Call between transactions, when it has no records.
  void aim_at(std::vector<Target> targets);
  /// Takes a description of a relation, whether or not its transaction is wanted.
  void describe(PgMessage& message);
  /// Takes an insert, update, delete or truncate, which `sort` names, of a transaction that commits at
  /// `place`.
  void add(char sort, PgMessage& message, Lsn place);

  std::size_t bytes() const { return bytes_; }
  void move_blocks_to(std::deque<Block>& blocks);

 private:
  struct Route {
    std::size_t target = 0;
    /// For each column of the target, its place in the relation's rows.
    std::vector<std::size_t> places;
  };
  struct Relation {
    struct Column {
      std::string name;
      std::int64_t type = 0;
      bool is_key = false;
    };
    std::vector<Column> columns;
    bool has_whole_rows = false;
    std::optional<std::vector<Route>> routes;
  };

  const std::vector<Route>& routes_of(std::int64_t oid);
  Route route_to(std::size_t target, const Relation& relation) const;
  void add_update(const Route& route, Lsn place);
  void add_record(const Route& route, ChangeSort sort, const std::vector<Cell>& row, Lsn place);

  std::vector<Target> targets_;
  std::vector<Block> blocks_;
  std::size_t bytes_ = 0;
  std::unordered_map<std::int64_t, Relation> relations_;
  /// Of the message at hand. One that it lacks is empty.
  std::vector<Cell> old_;
  std::vector<Cell> new_;
};

}  // namespace deltaic::connectors
