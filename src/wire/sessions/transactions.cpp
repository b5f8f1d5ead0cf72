#include "wire/sessions/transactions.hpp"

namespace deltaic::wire {

void Transactions::refuse_if_failed() const {
  if (has_failed_)
    throw Refusal(state::kFailedTransaction,
                  "an earlier statement of this transaction failed; ROLLBACK to go on");
}

void Transactions::prepare(bool is_alone) {
  database::Connection& connection = client_.connection();
  client_.settings.apply(connection);
  if (!connection.in_transaction()) {
    if (!is_alone || client_.is_in_block) connection.begin();
  } else if (!client_.settings.keeps_snapshot()) {
    connection.move_to_newest();
  }
  connection.client().is_read_only = client_.is_read_only || client_.settings.reads_only();
}

void Transactions::take_turn() {
  client_.connection().run(database::Connection::Intent::kWrites,
                           [](store::Transaction& transaction) { transaction.prepare_to_write(); });
}

void Transactions::note_settings() {
  if (!settings_) settings_ = client_.settings.state();
}

std::string Transactions::run(const Begin& begin) {
  if (client_.is_in_block)
    put_warning(client_.link.out(), "a transaction is already open", state::kInTransaction);
  note_settings();
  for (const Assignment& mode : begin.modes) client_.settings.set(mode.name, mode.value, true);
  if (begin.takes_turn) {
    prepare(false);
    take_turn();
  }
  client_.is_in_block = true;
  return "BEGIN";
}

std::string Transactions::run(const EndTransaction& end_of) {
  if (!client_.is_in_block) put_warning(client_.link.out(), "there is no transaction", state::kNoTransaction);
  const bool commits = end_of.commits && !has_failed_;
  end(commits);
  return commits ? "COMMIT" : "ROLLBACK";
}

std::string Transactions::run(const Savepoint& savepoint) {
  using enum Savepoint::Action;
  if (!client_.is_in_block) throw Refusal(state::kNoTransaction, "a savepoint needs a transaction");
  database::Connection& connection = client_.connection();
  if (savepoint.action == kMark) {
    if (!connection.in_transaction()) connection.begin();
    connection.mark_savepoint();
    marks_.push_back({savepoint.name, client_.settings.state(), ++savepoints_made_});
    return "SAVEPOINT";
  }
  const auto found = std::ranges::find(marks_.rbegin(), marks_.rend(), savepoint.name, &Mark::name);
  if (found == marks_.rend())
    throw Refusal(state::kNoSuchSavepoint, "there is no savepoint " + savepoint.name);
  const std::size_t number = marks_.rend() - found - 1;
  if (savepoint.action == kRelease) {
    connection.forget_savepoint(number);
    marks_.resize(number);
    return "RELEASE";
  }
  connection.roll_back_to(number);
  marks_.resize(number + 1);
  before_end_(false);
  client_.settings.restore(marks_.back().settings);
  has_failed_ = false;
  return "ROLLBACK";
}

void Transactions::end(bool commits) {
  database::Connection& connection = client_.connection();
  // If the commit fails, `fail` comes next, and finds no block.
  client_.is_in_block = has_failed_ = false;
  marks_.clear();
  before_end_(commits);
  if (connection.in_transaction()) commits ? connection.commit() : connection.roll_back();
  if (!commits && settings_) client_.settings.restore(*settings_);
  settings_.reset();
  client_.settings.end_transaction();
  client_.settings.apply(connection);
}

void Transactions::sync() {
  if (!client_.is_in_block) end(true);
}

void Transactions::fail() {
  if (!client_.is_in_block) return end(false);
  before_end_(false);
  has_failed_ = true;
  client_.connection().abort();
}

}  // namespace deltaic::wire
