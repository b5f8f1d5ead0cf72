// Where chains keep their objects: in the schema `_chains`, under these names.
//
//   :URI:HASH                          a listing, which all chains over that address share
//   DATASET:COLUMN:HASH:GENERATION     a function's results (see stored_results.hpp)
//   DATASET:COLUMN:HASH:due            the view of what that function has to run on, or to forget
//   DATASET:opened:COLUMN:HASH:        the other files that it has read (see opened_files.hpp)
//   DATASET:kept:HASH                  a source's records, with those that it has deleted
//   DATASET:earlier:ID                 the dataset while it had other columns
#pragma once

#include <set>

#include "database/connection.hpp"

namespace deltaic::frames::chains {

/// Sixteen hexadecimal digits that stand for `text` in a name.
std::string short_hash(std::string_view text);

store::Name listing_name(const std::string& uri);
/// A table for a chain's own use, whose history reaches back far enough for the views that read it.
store::Definition own_table(store::Name name, std::vector<store::Column> columns);

/// The objects of one dataset during one run of its chain. Only meanwhile do its views refresh.
class Workspace {
 public:
  Workspace(database::Connection& connection, store::Name dataset);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace();

  database::Connection& connection() const { return connection_; }
  const store::Name& dataset() const { return dataset_; }
  store::Name name(const std::string& part) const;
  /// The objects whose `part` starts like this, oldest first.
  std::vector<store::ObjectPtr> find_all(const store::Transaction& transaction,
                                         const std::string& start) const;

  /// Spares an object from `drop_unused`.
  void use(store::ObjectId id) { used_.insert(id); }
  bool uses(store::ObjectId id) const { return used_.contains(id); }
  /// Drops what earlier forms of the chain left behind, and the listings that no chain reads any more.
  void drop_unused(store::Transaction& transaction) const;

 private:
  database::Connection& connection_;
  store::Name dataset_;
  std::set<store::ObjectId> used_;
};

/// Drops the views over `input` that only tell what is due. The next save makes them again.
void drop_due_views(store::Transaction& transaction, store::ObjectId input);

}  // namespace deltaic::frames::chains
