#pragma once

#include <condition_variable>
#include <thread>

#include "connectors/postgres/pg_connection.hpp"
#include "connectors/postgres/pg_message.hpp"

namespace deltaic::connectors {

/// As `pg_lsn` has it.
Lsn parse_lsn(const std::string& text);

/// The messages of `pgoutput` from one slot.
class PgStream {
 public:
  /// It skips the transactions that commit before `start`.
  PgStream(std::unique_ptr<PgConnection> connection, const std::string& slot, const std::string& publication,
           Lsn start);
  PgStream(const PgStream&) = delete;
  PgStream& operator=(const PgStream&) = delete;
  ~PgStream();

  /// The next message, lent until the next call. Empty if the server has only told how far it is, or is
  /// silent.
  std::string_view next();
  /// Has `next` give its last message again.
  void put_back() { is_put_back_ = true; }
  /// Between transactions: all that commit before this place have been sent.
  Lsn sent() const { return sent_; }
  /// How long `next` has had nothing.
  std::chrono::milliseconds silence() const { return silence_; }

  /// Lets the server forget the log before this place.
  void confirm(Lsn place);

  /// A server cannot shut down while a reader neither reads nor leaves. So a stream that rests for some
  /// seconds closes, and only `wake` may be called on one that rests. That returns whether it is still open.
  void rest();
  bool wake();

 private:
  using Clock = std::chrono::steady_clock;

  void report(bool wants_answer);
  void close_when_forgotten();

  std::unique_ptr<PgConnection> connection_;
  std::string_view last_;
  bool is_put_back_ = false;
  Lsn sent_ = 0;
  Lsn confirmed_ = 0;
  std::chrono::milliseconds silence_{0};
  Clock::time_point reported_at_ = Clock::now();

  std::mutex mutex_;
  std::condition_variable ending_;
  std::optional<Clock::time_point> resting_since_;
  bool is_ending_ = false;
  std::thread closer_;
};

/// Tries again for a while if a slot is in use, since the server may not have noticed yet that its last
/// reader is gone.
void when_slot_is_free(const std::function<void()>& action);

}  // namespace deltaic::connectors
