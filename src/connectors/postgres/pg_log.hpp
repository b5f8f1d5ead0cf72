#pragma once

#include "connectors/postgres/pg_changes.hpp"
#include "connectors/postgres/pg_stream.hpp"

namespace deltaic::connectors {

/// How far the log has been read. It is the bookmark of a PostgreSQL source.
struct LogMark {
  /// The transactions that commit before it have been taken. Zero is nowhere.
  Lsn position = 0;
  /// Where and when the last of them committed, or without a time, the place of a later snapshot. A server
  /// that was restored and has gone another way gives something else from there.
  Lsn landmark = 0;
  std::uint64_t landmark_time = 0;

  static LogMark decode(const std::string& bytes);
  std::string encode() const;
};

/// The transactions that had ended at one moment, so that a later query sees their DDL.
class EndedTransactions {
 public:
  /// From the text of a `pg_snapshot`.
  explicit EndedTransactions(const std::string& snapshot = "0:0:");

  bool contains(std::uint32_t id) const {
    return static_cast<std::int32_t>(id - next_) < 0 && std::ranges::count(running_, id) == 0;
  }

 private:
  std::uint32_t next_ = 0;
  std::vector<std::uint32_t> running_;
};

/// A server has a log that does not go on from our mark.
class OtherLog : public StartAgain {
 public:
  using StartAgain::StartAgain;
};

/// Reads whole transactions from a stream, and moves a mark past them.
class PgLog {
 public:
  /// `confirmed` is that of the slot, and not past the mark.
  PgLog(std::unique_ptr<PgConnection> connection, const std::string& slot, const std::string& publication,
        Lsn confirmed, LogMark& mark);

  PgStream& stream() { return stream_; }
  bool is_inside_transaction() const { return commit_.has_value(); }

  /// Reads on until about this many bytes have come, the mark has reached `end`, or the server is silent.
  /// `on_transaction` is given the id of each.
  void read(PgChanges& changes, Lsn end, std::size_t bytes,
            const std::function<void(std::uint32_t)>& on_transaction);

 private:
  /// False if it commits at or after `end`.
  bool begin(PgMessage& message, Lsn end);
  void pass(Lsn place);

  LogMark& mark_;
  PgStream stream_;
  bool awaits_landmark_;
  /// Of the transaction at hand.
  std::optional<Lsn> commit_;
  bool was_taken_ = false;
};

}  // namespace deltaic::connectors
