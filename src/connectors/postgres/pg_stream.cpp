// The messages are those of "Streaming Replication Protocol" in PostgreSQL's manual.
#include "connectors/postgres/pg_stream.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::chrono::seconds kLongestRest{3};
constexpr std::chrono::seconds kBetweenReports{1};
constexpr std::chrono::seconds kPatienceWithSlot{10};
constexpr std::chrono::milliseconds kLongestWait{50};

}  // namespace

Lsn parse_lsn(const std::string& text) {
  char* slash = nullptr;
  const Lsn high = std::strtoull(text.c_str(), &slash, 16);
  return *slash == '/' ? high << 32 | std::strtoull(slash + 1, nullptr, 16) : 0;
}

void when_slot_is_free(const std::function<void()>& action) {
  const auto deadline = std::chrono::steady_clock::now() + kPatienceWithSlot;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    try {
      return action();
    } catch (const PgError& error) {
      if (error.state != PgError::kInUse || std::chrono::steady_clock::now() > deadline) throw;
    }
  }
}

PgStream::PgStream(std::unique_ptr<PgConnection> connection, const std::string& slot,
                   const std::string& publication, Lsn start)
    : connection_(std::move(connection)) {
  when_slot_is_free([&] {
    connection_->run(duckdb::StringUtil::Format(
        "START_REPLICATION SLOT %s LOGICAL %X/%X (proto_version '1', publication_names '%s')", slot,
        start >> 32, start & UINT32_MAX, publication));
  });
  closer_ = std::thread([this] { close_when_forgotten(); });
}

PgStream::~PgStream() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  ending_.notify_one();
  closer_.join();
  // A connection that is only closed may take the last confirmation with it.
  if (connection_ && confirmed_ != 0) connection_->leave_copy(kLongestWait);
}

std::string_view PgStream::next() {
  if (std::exchange(is_put_back_, false)) return last_;
  const auto patience = std::clamp(silence_, std::chrono::milliseconds(1), kLongestWait);
  const PgConnection::Copied copied = connection_->receive(patience);
  if (copied.is_end) throw Unreachable(connection_->uri() + " has ended its stream of changes");
  if (copied.bytes.empty()) {
    silence_ += patience;
    report(true);
    return {};
  }
  PgMessage message(copied.bytes);
  if (message.letter() == 'w') {
    silence_ = {};
    message.bytes(3 * sizeof(Lsn));
    return last_ = message.rest();
  }
  sent_ = std::max(sent_, message.number<Lsn>());
  message.number<std::uint64_t>();
  if (message.letter() != 0) report(false);
  return {};
}

void PgStream::confirm(Lsn place) {
  confirmed_ = std::max(confirmed_, place);
  report(false);
}

/// It has what is written, flushed and applied, and the time, which is left at zero.
void PgStream::report(bool wants_answer) {
  std::string message = "r";
  for (const Lsn number : {confirmed_, confirmed_, confirmed_, Lsn{0}}) {
    for (int shift = 56; shift >= 0; shift -= 8) message += static_cast<char>(number >> shift);
  }
  connection_->send(message += static_cast<char>(wants_answer));
  reported_at_ = Clock::now();
}

void PgStream::rest() {
  const std::scoped_lock lock(mutex_);
  resting_since_ = Clock::now();
}

bool PgStream::wake() try {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(resting_since_, std::nullopt)) silence_ = {};
  // The server gives up on a reader that it does not hear from.
  if (connection_ && Clock::now() - reported_at_ > kBetweenReports) report(false);
  return connection_ != nullptr;
} catch (const Unreachable&) {
  return false;
}

void PgStream::close_when_forgotten() {
  std::unique_lock lock(mutex_);
  while (connection_ && !ending_.wait_for(lock, kBetweenReports, [&] { return is_ending_; })) {
    if (resting_since_ && Clock::now() - *resting_since_ > kLongestRest) connection_.reset();
  }
}

}  // namespace deltaic::connectors
