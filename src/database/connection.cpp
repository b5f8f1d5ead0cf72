#include "database/connection.hpp"

#include "streams/sinks/change_check.hpp"
#include "database/refresh.hpp"
#include "database/endpoints.hpp"

namespace deltaic::database {

Connection::Connection(const std::filesystem::path& folder, bool read_only, FileSystem& files)
    : storage_(folder, read_only, database_.instance(), files),
      views_(std::make_unique<views::Views>(database_)),
      connections_(std::make_unique<Connections>(*this)) {}

Connection::~Connection() { end(); }

void Connection::run(Intent intent, const std::function<void(store::Transaction&)>& body) {
  if (is_aborted_) throw QueryError("an earlier statement of this transaction failed; ROLLBACK to go on");
  const bool is_nested = transaction_ != nullptr;
  try {
    if (intent == Intent::kWrites) storage_.become_writer();
    if (is_nested) {
      storage_.blobs().start_epoch();
    } else {
      start();
    }
    run_statement(body);
    if (!is_nested) finish();
  } catch (...) {
    if (is_nested) {
      is_aborted_ = true;
    } else {
      end();
    }
    storage_.blobs().check_reads();
    sql::rethrow_current();
  }
}

void Connection::run_statement(const std::function<void(store::Transaction&)>& body) {
  const store::Transaction::Savepoint before = transaction_->savepoint();
  body(*transaction_);
  if (checks_readers_ && transaction_->savepoint() != before) streams::check_change(*this, *transaction_, *before);
  // A commit checks for itself.
  if (is_explicit_ || !transaction_->has_changes()) storage_.blobs().check_reads();
}

void Connection::run_as_one(const std::function<void()>& body) {
  const bool is_outermost = !in_transaction();
  if (is_outermost) {
    storage_.become_writer();
    begin();
  }
  const bool checked = checks_readers_;
  try {
    run(Intent::kWrites, [&](store::Transaction& /*transaction*/) {
      checks_readers_ = false;
      body();
      checks_readers_ = checked;
    });
  } catch (...) {
    checks_readers_ = checked;
    if (is_outermost) end();
    throw;
  }
  if (is_outermost) commit();
}

void Connection::begin() {
  if (transaction_) throw QueryError("a transaction is already open");
  start();
  is_explicit_ = true;
  // DuckDB's own transaction holds temporary tables, and keeps now() the same throughout.
  context().transaction.SetAutoCommit(false);
}

void Connection::commit() {
  if (!is_explicit_) throw QueryError("there is no transaction to commit");
  storage_.blobs().start_epoch();
  try {
    finish();
  } catch (...) {
    end();
    sql::rethrow_current();
  }
}

void Connection::roll_back() {
  if (!is_explicit_) throw QueryError("there is no transaction to roll back");
  end();
}

store::Version Connection::version() {
  return transaction_ ? transaction_->base().version : storage_.begin()->base().version;
}

void Connection::start() {
  transaction_ = storage_.begin();
  database_.show(transaction_.get());
}

void Connection::finish() {
  if (is_aborted_) throw QueryError("the transaction was rolled back, because one of its statements failed");
  if (transaction_->has_changes()) {
    refresh_on_commit(*this, *transaction_);
    OddRows odd_rows(*transaction_);
    storage_.commit(*transaction_, std::move(refreshes_));
    odd_rows_.add(std::move(odd_rows));
  }
  if (is_explicit_ && context().transaction.HasActiveTransaction()) context().transaction.Commit();
  end();
  if (tallies_ == 0) tell_of_odd_rows();
}

void Connection::tell_of_odd_rows() {
  const std::scoped_lock lock(warning_);
  for (const std::string& message : odd_rows_.take_messages()) {
    if (on_warning) on_warning(message);
  }
}

Connection::Tally::~Tally() {
  try {
    if (--connection_.tallies_ == 0) connection_.tell_of_odd_rows();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a listener's failure cannot undo work that is committed.
  }
}

void Connection::end() {
  if (is_explicit_ && context().transaction.HasActiveTransaction()) context().transaction.Rollback(nullptr);
  database_.show(nullptr);
  transaction_.reset();
  refreshes_.clear();
  is_explicit_ = false;
  is_aborted_ = false;
}

void Connection::work_on(const std::string& object) {
  const std::scoped_lock lock(activity_mutex_);
  if (std::exchange(active_object_, object) != object) storage_.rows_read() = 0;
}

Activity Connection::activity() {
  const std::scoped_lock lock(activity_mutex_);
  return {active_object_, storage_.rows_read()};
}

void Connection::warn(const std::string& message) {
  constexpr std::size_t kMostRemembered = 1000;
  const std::scoped_lock lock(warning_);
  if (warned_.size() == kMostRemembered) warned_.clear();
  if (on_warning && warned_.insert(message).second) on_warning(message);
}

void Connection::interrupt() {
  storage_.set_interrupted(true);
  database_.interrupt();
}

void Connection::clear_interrupt() {
  storage_.set_interrupted(false);
  database_.clear_interrupt();
}

}  // namespace deltaic::database
