// A subscriber is a reader whose cursor is a version, and which keeps that cursor itself. So the store holds
// nothing for it, and it can go on from any process.
#pragma once

#include "store/rows/changelog.hpp"
#include "subscriptions/commit_watch.hpp"

namespace deltaic::subscriptions {

/// An object's rows, and then the net change of each version, in bounded memory. For one thread at a time.
class Feed {
 public:
  /// Without `since`, it starts with the current rows. Throws a `ResumeError` as `next` does.
  Feed(std::shared_ptr<database::Database> database, const store::Name& name,
       std::optional<store::Version> since);

  const store::Definition& definition() const { return *definition_; }

  struct Piece {
    store::Version version = 0;
    /// Whether this version has all the rows, in place of a change.
    bool is_full = false;
    /// Lent until the next call. Absent at the end of a version.
    std::optional<Batch> rows;
  };
  /// None if there is nothing more for now; the bell then rings when there may be. That is never so inside a
  /// version. A `ResumeError` if the changes after the last version are not known.
  std::optional<Piece> next();
  const Bell& bell() const { return bell_; }

 private:
  /// One snapshot, and what is still to be read of it.
  struct Reading {
    Reading(store::Storage& storage, store::Client& client) : transaction(storage, client) {}

    store::Transaction transaction;
    std::optional<store::Scan> scan;
    std::size_t part = 0;
    std::unique_ptr<store::RowReader> reader;
    std::optional<store::SortedRows> changes;
  };

  /// Starts `reading_` at the newest commit. The shards, if it needs them, keep that for it.
  const store::Transaction& start_reading(const std::function<bool(const store::Transaction&)>& needs_shards);
  std::optional<Piece> next_current_rows();
  std::optional<Piece> next_change();
  /// False if there is none.
  bool read_changes();
  void check_resumable(const store::Transaction& transaction, const store::ObjectPtr& object) const;
  void share(Audience& audience, store::ObjectPtr object);
  [[noreturn]] void fail(const std::string& cause) const;

  std::shared_ptr<database::Database> database_;
  store::Client client_{.is_read_only = true};
  store::ObjectId id_ = 0;
  std::shared_ptr<const store::Definition> definition_;
  Bell bell_;
  std::optional<CommitWatch::Listener> listener_;

  /// How far it has been given, or will be once the rows in hand are.
  store::Version version_ = 0;
  store::Position position_;

  std::optional<Reading> reading_;
  std::shared_ptr<const SharedChanges> shared_;
  /// With versions in their first column.
  const duckdb::DataChunk* rows_ = nullptr;
  const Weight* weights_ = nullptr;
  std::size_t next_row_ = 0;
  std::optional<store::Version> open_version_;
  duckdb::DataChunk lent_;
};

}  // namespace deltaic::subscriptions
