// A sink is a reader of one object's committed changelog, with a cursor of its own. Here are its definition,
// and the rows that it is owed.
#pragma once

#include "connectors/settings.hpp"
#include "engine/session.hpp"

namespace deltaic::engine {

/// Writes nothing yet. A replacement that writes elsewhere, or in another form, starts with all current rows.
void create_sink(Session& session, store::Transaction& transaction, const sql::CreateConnector& statement);

/// Call after a statement that changed `before`. A `ConflictError` if a sink could not go on.
void check_sinks(const store::Transaction& transaction, const store::Snapshot& before);

/// What a sink has yet to write.
class OwedRows {
 public:
  OwedRows(const store::Transaction& transaction, const store::Object& sink);

  /// With `_weight`, if it has one.
  const std::vector<std::string>& names() const { return names_; }
  const Types& types() const { return types_; }
  const std::vector<std::size_t>& key() const { return key_; }

  /// Where the cursor is after about this many rows. Changes that must be netted go in one piece.
  store::Position stop_after(std::uint64_t rows) const;
  /// Gives the rows up to there, and returns how many. Retractions come first. Those of a sink with a key are
  /// the keys that are gone, with NULL in the other columns.
  std::uint64_t read(const store::Position& stop,
                     const std::function<void(duckdb::DataChunk&, bool deletes)>& consume) const;

 private:
  void read_gone_keys(const std::function<void(duckdb::DataChunk&)>& consume) const;
  void read_netted(const std::function<void(duckdb::DataChunk&)>& consume) const;

  const store::Transaction& transaction_;
  store::ObjectPtr input_;
  store::Position cursor_;
  bool has_weights_;
  std::vector<std::string> names_;
  Types types_;
  std::vector<std::size_t> key_;
};

/// Also lets an input that does not keep its rows drop them.
void move_cursor(store::Transaction& transaction, store::ObjectId sink, const store::Position& to);

}  // namespace deltaic::engine
