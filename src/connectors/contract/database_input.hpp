#pragma once

#include "connectors/contract/input.hpp"

namespace deltaic::connectors {

struct TableShape {
  std::vector<store::Column> columns;
  /// Numbers of columns. Without a key, a delete has the whole row.
  std::vector<std::size_t> key;
};

/// One source of a `DatabaseInput`.
struct FollowedTable {
  SourceSettings settings;
  /// Those that the source has.
  std::vector<store::Column> columns;
  /// That of its last `TableNews`. An empty one asks for a snapshot.
  std::string mark;
};

/// What a look has found out about one table.
struct TableNews {
  /// Why it cannot be followed now, or empty. The others go on.
  std::string failure;
  /// If set, a snapshot of this shape comes, which takes the place of all its rows.
  std::optional<TableShape> snapshot;
  /// Why it does.
  std::string reason;
  /// To be committed with the rows.
  std::string mark;
};

/// The blocks since the last bookmark do not count. Opening the input again mends that, if the mark of the
/// table that this may name is emptied.
class StartAgain : public InputError {
 public:
  explicit StartAgain(const std::string& why, std::optional<std::size_t> of_table = {})
      : InputError(why), table(of_table) {}

  std::optional<std::size_t> table;
};

/// The input of several sources whose tables change together, in transactions:
///
///   follow -> look -> take_news -> read ... -> bookmark -> the caller commits all sources -> confirm
///
/// Each block is of one table. Those of changes come first, and then for each snapshot one or more in a row.
/// A snapshot that the news have not announced adds to the table's rows.
class DatabaseInput : public Input {
 public:
  /// Holds from the next look on.
  virtual void follow(std::vector<FollowedTable> tables) = 0;
  /// One for each table.
  virtual std::vector<TableNews> take_news() = 0;
  /// The blocks so far must leave all the tables as they were at one moment.
  bool is_at_a_commit() const override = 0;
  /// This bookmark is durable, so the database may forget what came before it.
  virtual void confirm(const std::string& bookmark) = 0;
};

}  // namespace deltaic::connectors
