#include "engine/session.hpp"

#include "engine/readers.hpp"
#include "engine/refresh.hpp"
#include "engine/streams/connections.hpp"
#include "engine/streams/sinks.hpp"
#include "plan/continuity.hpp"

namespace deltaic::engine {
namespace {

/// Whether the changes since `before` can give a continuous table another plan, or take its state away.
bool is_unsettled(const store::Transaction& transaction, const store::Object& table,
                  const store::Snapshot& before) {
  const auto old = before.objects.find(table.id);
  if (old == before.objects.end() || !table.progress.error.empty()) return false;
  if (table.progress.fingerprint == 0 && old->second->progress.fingerprint != 0) return true;
  return std::ranges::any_of(table.definition->dependencies, [&](store::ObjectId id) {
    if (!before.objects.contains(id)) return table.progress.fingerprint == 0;
    const store::Options& was = before.objects.at(id)->definition->options;
    const store::ObjectPtr input = transaction.get(id);
    return was.append_only != input->definition->options.append_only ||
           was.event_time != input->definition->options.event_time;
  });
}

/// A continuous table is never rebuilt, so a change after which it could not go on is refused. A trial
/// refresh finds out.
void check_continuous_tables(Views& views, store::Transaction& transaction, const store::Snapshot& before) {
  const store::Transaction::Savepoint after = transaction.savepoint();
  for (const auto& [id, table] : after->objects) {
    if (!table->definition->options.continuous || !is_unsettled(transaction, *table, before)) continue;
    std::optional<std::string> obstacle;
    transaction.edit_progress(id, [](store::Progress& progress) { progress.always_stale = true; });
    try {
      views.refresh(transaction, id, false);
    } catch (const ConflictError& error) {
      obstacle = error.what();
    } catch (const plan::NotContinuous& error) {
      obstacle = error.what();
    } catch (const QueryError&) {  // NOLINT(bugprone-empty-catch): the next refresh reports a failing row.
    }
    transaction.roll_back_to(after);
    if (obstacle)
      throw ConflictError("this change would break the continuous table " + table->name() + ": " + *obstacle);
  }
}

}  // namespace

Session::Session(const std::filesystem::path& folder, bool read_only, FileSystem& files)
    : storage_(folder, read_only, database_.instance(), files),
      views_(std::make_unique<Views>(database_)),
      connections_(std::make_unique<Connections>(*this)) {}

Session::~Session() { end(); }

void Session::run(Intent intent, const std::function<void(store::Transaction&)>& body) {
  if (is_aborted_) throw QueryError("an earlier statement of this transaction failed; ROLLBACK to go on");
  const bool is_nested = transaction_ != nullptr;
  try {
    if (intent == Intent::kWrites) storage_.become_writer();
    if (is_nested) {
      storage_.committed_blobs().start_epoch();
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
    sql::rethrow_current();
  }
}

void Session::run_statement(const std::function<void(store::Transaction&)>& body) {
  const store::Transaction::Savepoint before = transaction_->savepoint();
  body(*transaction_);
  if (!checks_readers_ || transaction_->savepoint() == before) return;
  check_readers(database_, *transaction_, *before);
  check_sinks(*transaction_, *before);
  check_continuous_tables(*views_, *transaction_, *before);
}

void Session::run_as_one(const std::function<void()>& body) {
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

void Session::begin() {
  if (transaction_) throw QueryError("a transaction is already open");
  start();
  is_explicit_ = true;
  // DuckDB's own transaction holds temporary tables, and keeps now() the same throughout.
  context().transaction.SetAutoCommit(false);
}

void Session::commit() {
  if (!is_explicit_) throw QueryError("there is no transaction to commit");
  storage_.committed_blobs().start_epoch();
  try {
    finish();
  } catch (...) {
    end();
    sql::rethrow_current();
  }
}

void Session::roll_back() {
  if (!is_explicit_) throw QueryError("there is no transaction to roll back");
  end();
}

store::Version Session::version() {
  return transaction_ ? transaction_->base().version : storage_.begin()->base().version;
}

void Session::start() {
  transaction_ = storage_.begin();
  database_.show(transaction_.get());
}

void Session::finish() {
  if (is_aborted_) throw QueryError("the transaction was rolled back, because one of its statements failed");
  if (transaction_->has_changes()) {
    refresh_on_commit(*this, *transaction_);
    storage_.commit(*transaction_, std::move(refreshes_));
  }
  if (is_explicit_ && context().transaction.HasActiveTransaction()) context().transaction.Commit();
  end();
}

void Session::end() {
  if (is_explicit_ && context().transaction.HasActiveTransaction()) context().transaction.Rollback(nullptr);
  database_.show(nullptr);
  transaction_.reset();
  refreshes_.clear();
  is_explicit_ = false;
  is_aborted_ = false;
}

void Session::work_on(const std::string& object) {
  const std::scoped_lock lock(activity_mutex_);
  if (std::exchange(active_object_, object) != object) storage_.rows_read() = 0;
}

Activity Session::activity() {
  const std::scoped_lock lock(activity_mutex_);
  return {active_object_, storage_.rows_read()};
}

void Session::warn(const std::string& message) {
  constexpr std::size_t kMostRemembered = 1000;
  const std::scoped_lock lock(warning_);
  if (warned_.size() == kMostRemembered) warned_.clear();
  if (on_warning && warned_.insert(message).second) on_warning(message);
}

void Session::interrupt() {
  storage_.set_interrupted(true);
  database_.interrupt();
}

void Session::clear_interrupt() {
  storage_.set_interrupted(false);
  database_.clear_interrupt();
}

}  // namespace deltaic::engine
