#include "connectors/postgres/pg_log.hpp"

#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

constexpr const char* kOtherLog = "the server was restored, and its log is not the one that was read";

}  // namespace

LogMark LogMark::decode(const std::string& bytes) {
  store::RecordReader in(bytes);
  return {in.number(), in.number(), in.number()};
}

std::string LogMark::encode() const {
  store::RecordWriter out;
  for (const std::uint64_t field : {position, landmark, landmark_time}) out.number(field);
  return out.finish();
}

EndedTransactions::EndedTransactions(const std::string& snapshot) {
  const auto id_of = [](const std::string& text) {
    return static_cast<std::uint32_t>(std::strtoull(text.c_str(), nullptr, 10));
  };
  next_ = id_of(snapshot.substr(snapshot.find(':') + 1));
  for (const std::string& id : duckdb::StringUtil::Split(snapshot.substr(snapshot.rfind(':') + 1), ','))
    if (!id.empty()) running_.push_back(id_of(id));
}

PgLog::PgLog(std::unique_ptr<PgConnection> connection, const std::string& slot,
             const std::string& publication, Lsn confirmed, LogMark& mark)
    : mark_(mark),
      stream_(std::move(connection), slot, publication, std::max(confirmed, mark.landmark)),
      awaits_landmark_(mark.landmark_time != 0 && confirmed <= mark.landmark) {}

void PgLog::read(PgChanges& changes, Lsn end, std::size_t bytes,
                 const std::function<void(std::uint32_t)>& on_transaction) {
  // A block ends with a transaction unless that is large.
  while (commit_ ? changes.bytes() < 2 * bytes : changes.bytes() < bytes && mark_.position < end) {
    PgMessage message(stream_.next());
    if (message.rest().empty()) {
      if (!commit_) pass(stream_.sent());
      return;
    }
    const char sort = message.letter();
    if (sort == 'B') {
      if (!begin(message, end)) return stream_.put_back();
      on_transaction(message.number<std::uint32_t>());
    } else if (sort == 'C') {
      message.bytes(1 + sizeof(Lsn));
      commit_.reset();
      pass(message.number<Lsn>());
    } else if (sort == 'R') {
      changes.describe(message);
    } else if (!was_taken_ && (sort == 'I' || sort == 'U' || sort == 'D' || sort == 'T')) {
      changes.add(sort, message, commit_.value());
    }
  }
}

bool PgLog::begin(PgMessage& message, Lsn end) {
  const auto commit = message.number<Lsn>();
  const auto time = message.number<std::uint64_t>();
  was_taken_ = commit < mark_.position;
  if (was_taken_) {
    if (commit != mark_.landmark || time != mark_.landmark_time) throw OtherLog(kOtherLog);
    awaits_landmark_ = false;
  } else {
    pass(commit);
    if (commit >= end) return false;
    mark_.landmark = commit;
    mark_.landmark_time = time;
  }
  commit_ = commit;
  return true;
}

void PgLog::pass(Lsn place) {
  if (awaits_landmark_ && place > mark_.landmark) throw OtherLog(kOtherLog);
  mark_.position = std::max(mark_.position, place);
}

}  // namespace deltaic::connectors
