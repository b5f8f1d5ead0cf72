#include "database/connection.hpp"

#include <duckdb/transaction/meta_transaction.hpp>

#include "base/check.hpp"
#include "database/confined_statements.hpp"
#include "database/refresh.hpp"
#include "operators/spare_results.hpp"
#include "sql/clock_setting.hpp"
#include "sql/errors.hpp"
#include "sql/table_expressions.hpp"
#include "sql/user_functions.hpp"
#include "store/format_1/upgrade.hpp"
#include "store/upkeep/compaction.hpp"
#include "streams/sinks/change_check.hpp"
#include "views/readers.hpp"

namespace deltaic::database {
namespace {

/// Commits keep segments and runs few. In a transaction of many statements, this does.
void compact_between_statements(store::Transaction& transaction, const store::Snapshot& before) {
  constexpr std::size_t kChangesBetween = 8;
  transaction.objects().for_each_change(before.objects,
                                        [&](const store::ObjectPtr& old, const store::ObjectPtr& now) {
                                          if (old && now &&
                                              now->contents.uncommitted.size() / kChangesBetween >
                                                  old->contents.uncommitted.size() / kChangesBetween)
                                            store::compact_uncommitted(transaction, now->id);
                                        });
}

}  // namespace

Connection::Connection(std::shared_ptr<Database> database, const OpenOptions& options)
    : database_(std::move(database)),
      options_(options),
      client_{options.read_only, options.timeout},
      session_(database_->duckdb()) {
  client_.bind_key = std::bind_front(sql::bind_key, std::ref(session_));
  client_.clock = [this] { return sql::time_of(context()); };
  database_->enter(client_);
}

Connection::~Connection() {
  try {
    close();
  } catch (const std::exception&) {
    return;  // The next writer does the upkeep that failed.
  }
}

std::unique_ptr<Connection> Connection::connect() {
  auto other = std::make_unique<Connection>(database_, options_);
  other->client_.has_written = client_.has_written;
  const std::scoped_lock lock(warning_);
  other->listener_ = listener_;
  return other;
}

void Connection::close() {
  end();
  clear_interrupt();
  database_->leave(client_);
}

void Connection::run(Intent intent, const Body& body) {
  const bool is_nested = transaction_ != nullptr;
  if (intent == Intent::kInsertsWithOthers) {
    if (!is_nested && !has_turn() && !client_.is_read_only && insert_with_others(body)) return;
    intent = Intent::kWritesFewRows;
  }
  if (intent == Intent::kReads && !is_nested) return read_alone(body);
  intent == Intent::kWritesFewRows && !is_nested && !has_turn() ? execute_in_line(body)
                                                                : execute(intent, body);
  if (!is_nested) finish();
}

void Connection::read_alone(const Body& body) {
  constexpr int kMostAttempts = 20;
  for (int attempt = 1;; ++attempt) {
    client_.may_read_again = false;
    try {
      execute(Intent::kReads, body);
      return finish();
    } catch (const StoreError&) {
      if (!client_.may_read_again || attempt == kMostAttempts) throw;
    }
  }
}

void Connection::execute_in_line(const Body& body) {
  std::exception_ptr failure;
  const auto job = [&] {
    ++turns_kept_;
    try {
      execute(Intent::kWritesRows, body);
    } catch (...) {
      failure = std::current_exception();
    }
    --turns_kept_;
    withdraw();
  };
  storage().wait_for_other_process(client_);
  storage().turns().run(client_, job, [&] { storage().journal().drain(); });
  if (failure) std::rethrow_exception(failure);
}

bool Connection::insert_with_others(const Body& body) {
  InsertLine& line = database_->inserts;
  InsertLine::Place own{*this, body};
  if (line.join(own)) {
    InsertLine::Group group;
    try {
      execute(Intent::kWritesRows,
              [&](store::Transaction& /*transaction*/) { run_group(group = line.take()); });
      finish();
    } catch (const StoreError&) {
      for (InsertLine::Place* place : group) place->failure = std::current_exception();
      own.failure = std::current_exception();
    } catch (...) {
      // One's row may have failed a view, which must harm no other.
      for (InsertLine::Place* place : group) place->is_in_commit = false;
      if (group.size() <= 1) own.failure = std::current_exception();
    }
    line.dismiss(group.empty() ? line.take() : group);
  }
  if (own.failure) std::rethrow_exception(own.failure);
  return own.is_in_commit;
}

void Connection::run_group(const InsertLine::Group& group) {
  for (InsertLine::Place* place : group) {
    const store::Transaction::Savepoint before = transaction_->savepoint();
    sql::Session& session = place->connection.session_;
    session.show(transaction_.get());
    try {
      place->body(*transaction_);
      place->is_in_commit = true;
    } catch (...) {
      // It meets its error again by itself.
      transaction_->roll_back_to(before);
    }
    if (&session != &session_) session.show(nullptr);
  }
}

void Connection::execute(Intent intent, const Body& body) {
  if (is_aborted_) throw QueryError("an earlier statement of this transaction failed; ROLLBACK to go on");
  const bool is_nested = transaction_ != nullptr;
  const bool is_outermost = statements_running_++ == 0;
  try {
    take_turn(intent);
    if (!is_nested) {
      start();
    } else if (is_outermost) {
      if (has_turn() && !transaction_->is_writing()) transaction_->catch_up();
      transaction_->start_reading();
    }
    run_statement(body);
  } catch (...) {
    --statements_running_;
    fail(is_nested, transaction_ ? transaction_->lease().ticket : nullptr);
  }
  --statements_running_;
  is_nested ? release_turn() : stage();
}

void Connection::run_statement(const Body& body) {
  const store::Transaction::Savepoint before = transaction_->savepoint();
  body(*transaction_);
  if (transaction_->savepoint() != before) {
    if (session_.confinement != nullptr) refuse_changed_connectors(*transaction_, *before);
    if (checks_readers_ && !views::affected_since(*transaction_, *before).empty())
      streams::check_change(host(), *transaction_, *before);
    store::tell_shards(*transaction_);
    if (in_transaction()) compact_between_statements(*transaction_, *before);
  }
  // A commit checks for itself.
  if (in_transaction() || !transaction_->has_changes()) transaction_->check_reads();
}

void Connection::run_as_one(const std::function<void()>& body) {
  const bool is_outermost = !in_transaction();
  if (is_outermost) begin(Intent::kWrites);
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

void Connection::take_turn(Intent intent) {
  if (intent == Intent::kReads) return;
  if (!has_turn()) {
    storage().wait_for_other_process(client_);
    storage().turns().take(client_);
    if (intent != Intent::kWritesRows || transaction_) storage().journal().drain();
  }
  // Whoever is willing to wait for another process must do so before reading anything.
  if (intent == Intent::kWrites || (client_.timeout && !client_.is_read_only))
    storage().become_writer(client_);
  if (!client_.is_read_only && !database_->is_upgraded) upgrade_format();
}

void Connection::upgrade_format() {
  if (storage().lease(client_).snapshot->needs_upgrade) {
    storage().become_writer(client_);
    warn("upgrading the store " + storage().folder().string() +
         " to format 2, which earlier releases cannot open");
    try {
      store::upgrade(storage(), committer(), client_,
                     [&](const store::Object& object) { work_on("the upgrade of " + object.name()); });
    } catch (...) {
      sql::rethrow_current("the store stays in format 1, as its upgrade failed: ");
    }
    work_on("");
  }
  database_->is_upgraded = storage().journal().is_writer();
}

void Connection::release_turn() {
  const bool is_writing =
      transaction_ && transaction_->is_writing() && (!is_aborted_ || !savepoints_.empty());
  if (statements_running_ > 0 || turns_kept_ > 0 || is_writing || !has_turn()) return;
  withdraw();
  storage().turns().give_up(client_);
}

void Connection::withdraw() {
  if (std::exchange(has_served_host_, false)) database_->host().serve({});
  database_->views().serve(nullptr);
}

Connection::KeptTurn::KeptTurn(Connection& connection, Intent intent) : connection_(connection) {
  try {
    connection.take_turn(intent);
  } catch (...) {
    connection.release_turn();
    throw;
  }
  ++connection.turns_kept_;
}

Connection::KeptTurn::~KeptTurn() {
  --connection_.turns_kept_;
  connection_.release_turn();
}

void Connection::begin(Intent intent) {
  if (transaction_) throw QueryError("a transaction is already open");
  const KeptTurn turn(*this, intent);
  start();
  if (intent == Intent::kWrites) transaction_->prepare_to_write();
  client_.is_in_transaction = true;
  begun_on_ = std::this_thread::get_id();
  // DuckDB's own transaction holds temporary tables, and keeps now() the same throughout.
  context().transaction.SetAutoCommit(false);
}

void Connection::begin_read_only() {
  begin();
  client_.is_read_only = true;
}

void Connection::commit() {
  if (!in_transaction()) throw QueryError("there is no transaction to commit");
  if (is_running_as_one()) throw QueryError("a run is one transaction, and cannot commit a part");
  transaction_->start_reading();
  stage();
  finish();
}

void Connection::roll_back() {
  if (!in_transaction()) throw QueryError("there is no transaction to roll back");
  if (is_running_as_one()) throw QueryError("a run is one transaction, and cannot roll back a part");
  end();
}

std::size_t Connection::mark_savepoint() {
  savepoints_.push_back(
      {transaction_->has_changes() ? transaction_->savepoint() : nullptr, transaction_->logged_refreshes()});
  return savepoints_.size() - 1;
}

void Connection::roll_back_to(std::size_t savepoint) {
  if (has_changed_temporary_)
    throw QueryError("a transaction that has changed a temporary object can only be rolled back whole");
  savepoints_.resize(savepoint + 1);
  const auto& [state, logged_refreshes] = savepoints_.back();
  transaction_->roll_back_to(state ? state : transaction_->lease().snapshot);
  transaction_->unlog_refreshes_after(logged_refreshes);
  if (std::exchange(is_aborted_, false) && context().transaction.HasActiveTransaction()) {
    const duckdb::timestamp_t now = context().ActiveTransaction().start_timestamp;
    context().transaction.Rollback(nullptr);
    context().transaction.SetAutoCommit(false);
    context().ActiveTransaction().start_timestamp = now;
  }
}

void Connection::move_to_newest() {
  if (in_transaction() && !transaction_->is_writing()) start();
}

void Connection::abort() {
  is_aborted_ = in_transaction();
  release_turn();
}

store::Version Connection::version() {
  return (transaction_ ? transaction_->lease() : storage().lease(client_)).snapshot->version;
}

void Connection::start() {
  auto started = std::make_unique<store::Transaction>(storage(), client_);
  if (started->base().epoch != 0) {
    throw StoreError(storage().folder().string() + " is one shard of a store; open " +
                     storage().folder().parent_path().parent_path().string());
  }
  transaction_ = std::move(started);
  session_.show(transaction_.get());
}

void Connection::stage() {
  ticket_ = transaction_->lease().ticket;
  staged_odd_rows_.reset();
  try {
    if (is_aborted_)
      throw QueryError("the transaction was rolled back, because one of its statements failed");
    must_settle_sources_ = has_turn() && database_->endpoints().concerns_databases(*transaction_);
    if (transaction_->has_changes()) {
      const Unconfined as_defined(session_);
      refresh_on_commit(*this, *transaction_);
      staged_odd_rows_.emplace(*transaction_);
      // Only a process with functions can have made any.
      if (!sql::all_functions(context()).empty()) operators::drop_held_results(*transaction_);
      if (transaction_->member().is_head()) database_->head().commit(*transaction_);
      ticket_ = committer().stage(*transaction_);
      ++own_commits_;
      ++database_->commits;
    }
  } catch (...) {
    fail(false, std::exchange(ticket_, nullptr));
  }
  session_.show(nullptr);
  transaction_.reset();
  release_turn();
}

void Connection::finish() {
  try {
    storage().journal().await(std::exchange(ticket_, nullptr));
    if (staged_odd_rows_) odd_rows_.add(std::move(*staged_odd_rows_));
    if (in_transaction() && context().transaction.HasActiveTransaction()) context().transaction.Commit();
  } catch (...) {
    fail(false, nullptr);
  }
  end();
  if (tallies_ == 0) tell_of_odd_rows();
  if (std::exchange(must_settle_sources_, false)) settle_sources();
}

void Connection::settle_sources() try {
  const KeptTurn turn(*this, Intent::kMayWrite);
  storage().journal().drain();
  run(Intent::kMayWrite, [&](store::Transaction& transaction) { endpoints().settle(transaction); });
} catch (const Interrupted&) {
  return;
} catch (const Error& error) {
  warn(error.what());
}

void Connection::fail(bool stays_open, const store::Journal::Ticket& seen) {
  std::exception_ptr failure = std::current_exception();
  try {
    if (transaction_) transaction_->check_reads();
  } catch (const StoreError&) {
    failure = std::current_exception();
  }
  is_aborted_ = stays_open;
  stays_open ? release_turn() : end();
  // Even an error tells of the commits that led to it.
  storage().journal().await(seen);
  try {
    std::rethrow_exception(failure);
  } catch (...) {
    sql::rethrow_current();
  }
}

void Connection::end() {
  if (in_transaction() && context().transaction.HasActiveTransaction()) {
    context().transaction.Rollback(nullptr);
    scripts_.clear();
  }
  if (transaction_ && has_turn()) database_->endpoints().abandon_reads();
  session_.show(nullptr);
  transaction_.reset();
  client_.is_in_transaction = false;
  client_.is_read_only = options_.read_only;
  is_aborted_ = false;
  savepoints_.clear();
  has_changed_temporary_ = false;
  if (std::exchange(makes_outside_change_, false)) ++database_->outside_changes;
  release_turn();
}

Connection::Scripts& Connection::scripts() {
  if (const std::uint64_t now = database_->outside_changes; std::exchange(outside_changes_seen_, now) != now)
    scripts_.clear();
  return scripts_;
}

void Connection::forget_scripts(bool everywhere) {
  scripts_.clear();
  makes_outside_change_ |= everywhere;
}

void Connection::leave_out(std::set<store::ObjectId> objects) {
  left_out_ = std::move(objects);
  refresh_scope.reset();
}

views::Views& Connection::views() {
  if (!has_turn() && !own_views_) own_views_.emplace(database_->duckdb());
  views::Views& views = has_turn() ? database_->views() : own_views_.value();
  views.serve(&session_);
  return views;
}

streams::Host& Connection::host() {
  check(has_turn(), "a source or sink was used out of turn");
  streams::Host& host = database_->host();
  if (!std::exchange(has_served_host_, true)) {
    host.serve({&session_, &views(), [this](const Body& body) { run(Intent::kMayWrite, body); },
                [this](const std::string& message) { warn(message); },
                [this] { client_.check_stop ? client_.check_stop() : check_interrupt(); }});
  }
  host.surroundings().is_following = job.is_following;
  host.surroundings().holds_up_others = serves_clients;
  host.surroundings().is_final = job.is_final;
  host.surroundings().is_trial = trial != nullptr;
  return host;
}

Endpoints& Connection::endpoints() {
  host();
  return database_->endpoints();
}

void Connection::interrupt() {
  client_.is_interrupted = true;
  session_.interrupt();
}

void Connection::clear_interrupt() {
  client_.is_interrupted = false;
  session_.clear_interrupt();
}

void Connection::work_on(const std::string& object) {
  const std::scoped_lock lock(activity_mutex_);
  if (std::exchange(active_object_, object) != object) client_.rows_read = 0;
}

Activity Connection::activity() {
  const std::scoped_lock lock(activity_mutex_);
  return {active_object_, client_.rows_read};
}

Connection::Listener Connection::listen(Listener listener, bool for_call) {
  const std::scoped_lock lock(warning_);
  return std::exchange(for_call ? call_listener_ : listener_, std::move(listener));
}

void Connection::warn(const std::string& message, bool repeats) {
  constexpr std::size_t kMostRemembered = 1000;
  const std::scoped_lock lock(warning_);
  if (warned_.size() == kMostRemembered) warned_.clear();
  const Listener& listener = call_listener_ ? call_listener_ : listener_;
  if (listener && (repeats || warned_.insert(message).second)) listener(message);
}

void Connection::tell_of_odd_rows() {
  for (const std::string& message : odd_rows_.take_messages()) warn(message, true);
}

Connection::Tally::~Tally() {
  try {
    if (--connection_.tallies_ == 0) connection_.tell_of_odd_rows();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a listener's failure cannot undo work that is committed.
  }
}

}  // namespace deltaic::database
