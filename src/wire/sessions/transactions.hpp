// PostgreSQL's transactions on a connection's. Statements that come together are one transaction even without
// `BEGIN`. The store's own starts only with the first statement that needs it.
#pragma once

#include "wire/sessions/client.hpp"
#include "wire/sessions/commands.hpp"

namespace deltaic::wire {

class Transactions {
 public:
  /// `before_end` is called before the store's transaction ends or fails, with whether it commits.
  Transactions(Client& client, std::function<void(bool commits)> before_end)
      : client_(client), before_end_(std::move(before_end)) {}

  /// As `ReadyForQuery` tells it.
  char status() const { return has_failed_ ? 'E' : client_.is_in_block ? 'T' : 'I'; }
  void refuse_if_failed() const;
  /// Savepoints are numbered from one, through all transactions.
  std::uint64_t savepoints_made() const { return savepoints_made_; }
  /// The number of that to which a failure goes back, or zero.
  std::uint64_t last_savepoint() const { return marks_.empty() ? 0 : marks_.back().number; }

  /// Call before each statement that uses the store. One that `is_alone` commits by itself, unless a
  /// transaction is open.
  void prepare(bool is_alone);
  void take_turn();
  /// Call before a setting changes.
  void note_settings();

  /// These return their tags.
  std::string run(const Begin& begin);
  std::string run(const EndTransaction& end);
  std::string run(const Savepoint& savepoint);

  /// At the end of the statements that came together.
  void sync();
  /// After any error.
  void fail();

 private:
  struct Mark {
    std::string name;
    Settings::State settings;
    std::uint64_t number;
  };

  void end(bool commits);

  Client& client_;
  std::function<void(bool)> before_end_;
  bool has_failed_ = false;
  std::vector<Mark> marks_;
  std::uint64_t savepoints_made_ = 0;
  /// As they were at its start, once it has changed one.
  std::optional<Settings::State> settings_;
};

}  // namespace deltaic::wire
