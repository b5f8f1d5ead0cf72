#include "sql/session.hpp"

#include <duckdb/execution/executor.hpp>
#include <duckdb/main/result_format.hpp>

#include "sql/catalog.hpp"
#include "sql/entries.hpp"
#include "sql/schema.hpp"
#include "sql/user_functions.hpp"

namespace deltaic::sql {
namespace {

constexpr const char* kSessionKey = "deltaic_session";

/// A result keeps its context alive for longer than the session.
struct SessionLink final : duckdb::ClientContextState {
  Session* session = nullptr;
};

/// On an interrupt DuckDB discards a query's waiting tasks, and waits for the running ones. A recursion among
/// those waits in turn for its discarded parts, and leaves only when the query has an error. This gives it
/// one.
class RunningTasks final : public duckdb::ClientContextState {
 public:
  static constexpr const char* kKey = "deltaic_tasks";

  void OnTaskStart(duckdb::ClientContext&) override { count(1); }
  void OnTaskStop(duckdb::ClientContext&) override { count(-1); }

  void interrupt(duckdb::ClientContext& context) {
    // The executor lasts while a task runs.
    const std::lock_guard lock(mutex_);
    context.Interrupt();
    if (running_ == 0 || !context.IsInterrupted()) return;
    try {
      duckdb::Executor& executor = context.GetExecutor();
      if (!executor.ExecutionIsFinished())
        executor.PushError(duckdb::ErrorData(duckdb::InterruptException()));
    } catch (const duckdb::InternalException&) {
      // There is none yet: the tasks are the binder's.
      return;
    }
  }

 private:
  void count(int change) {
    const std::lock_guard lock(mutex_);
    running_ += change;
  }

  std::mutex mutex_;
  int running_ = 0;
};

duckdb::unique_ptr<duckdb::QueryResult> checked(duckdb::unique_ptr<duckdb::QueryResult> result) {
  if (result->HasError()) rethrow(result->GetErrorObject());
  return result;
}

}  // namespace

Session::Session(duckdb::DatabaseInstance& duckdb) : user_(duckdb) { attach(user_); }

Session::~Session() {
  remove_functions(*this);
  for (const auto& weak : contexts_) {
    if (const auto context = weak.lock()) context->registered_state->Remove(kSessionKey);
  }
}

Session* Session::find(duckdb::ClientContext& context) {
  const auto link = context.registered_state->Get<SessionLink>(kSessionKey);
  return link ? link->session : nullptr;
}

Session* Session::showing(duckdb::ClientContext& context) {
  Session* session = find(context);
  return session != nullptr && session->transaction_ != nullptr ? session : nullptr;
}

Session& Session::of(duckdb::ClientContext& context) {
  if (Session* session = showing(context)) return *session;
  throw_into_duckdb(StoreError("the store is closed"));
}

std::unique_ptr<duckdb::Connection> Session::connect() {
  auto connection = std::make_unique<duckdb::Connection>(*context().db);
  attach(*connection);
  return connection;
}

void Session::attach(duckdb::Connection& connection) {
  connection.context->registered_state->GetOrCreate<SessionLink>(kSessionKey)->session = this;
  connection.context->registered_state->GetOrCreate<RunningTasks>(RunningTasks::kKey);
  const std::lock_guard lock(contexts_mutex_);
  std::erase_if(contexts_, [](const auto& context) { return context.expired(); });
  contexts_.emplace_back(connection.context);
}

void Session::detach(duckdb::Connection& connection) {
  connection.context->registered_state->Get<SessionLink>(kSessionKey)->session = nullptr;
  const std::lock_guard lock(contexts_mutex_);
  std::erase_if(contexts_, [&](const auto& context) { return context.lock() == connection.context; });
  connection.context->ClearInterrupt();
}

void Session::show(store::Transaction* transaction) {
  const std::lock_guard lock(entries_mutex_);
  transaction_ = transaction;
  retired_.clear();
  if (transaction == nullptr || entries_.size() < next_sweep_) return;
  std::erase_if(entries_,
                [&](const auto& entry) { return !transaction->base().objects.contains(entry.first.first); });
  next_sweep_ = 2 * entries_.size() + 16;
}

std::shared_ptr<duckdb::CatalogEntry> Session::entry_for(duckdb::ClientContext& context,
                                                         const store::Object& object,
                                                         std::optional<std::size_t> column_limit) {
  const std::lock_guard lock(entries_mutex_);
  const std::size_t columns = std::min(column_limit.value_or(SIZE_MAX), object.definition->columns.size());
  CachedEntry& cached = entries_[{object.id, columns}];
  if (cached.definition != object.definition) {
    StoreSchema& schema = StoreCatalog::of(context).schema_named(object.definition->name.schema);
    auto entry = make_entry(context, schema, object, columns);
    retired_.push_back(std::exchange(cached, {object.definition, std::move(entry)}).entry);
  }
  return cached.entry;
}

duckdb::CatalogEntry& Session::keep(std::shared_ptr<duckdb::CatalogEntry> entry) {
  const std::lock_guard lock(entries_mutex_);
  return *retired_.emplace_back(std::move(entry));
}

void Session::interrupt() {
  const std::lock_guard lock(contexts_mutex_);
  for (const auto& weak : contexts_) {
    if (const auto context = weak.lock())
      context->registered_state->Get<RunningTasks>(RunningTasks::kKey)->interrupt(*context);
  }
}

void Session::clear_interrupt() {
  const std::lock_guard lock(contexts_mutex_);
  for (const auto& weak : contexts_) {
    if (const auto context = weak.lock()) context->ClearInterrupt();
  }
}

void Session::show_to_watchers(duckdb::LogicalOperator& plan) const {
  for (const auto& watch : *watches_) watch(plan);
}

void copy_settings(const duckdb::ClientContext& from, duckdb::ClientContext& to) {
  to.config.user_settings = from.config.user_settings;
  to.config.user_variables = from.config.user_variables;
}

duckdb::unique_ptr<duckdb::QueryResult> run(duckdb::Connection& connection, const std::string& statement) {
  return checked(connection.Query(statement));
}

duckdb::unique_ptr<duckdb::QueryResult> run(duckdb::Connection& connection,
                                            duckdb::unique_ptr<duckdb::SQLStatement> statement) {
  return checked(connection.Query(std::move(statement)));
}

duckdb::unique_ptr<duckdb::QueryResult> run_within_limit(duckdb::Connection& connection,
                                                         const std::string& statement) {
  return checked(connection.context->Query(statement, duckdb::ChunkFormat::BufferManaged()));
}

duckdb::unique_ptr<duckdb::QueryResult> run_within_limit(duckdb::Connection& connection,
                                                         duckdb::unique_ptr<duckdb::SQLStatement> statement) {
  return checked(connection.context->Query(std::move(statement), duckdb::ChunkFormat::BufferManaged()));
}

}  // namespace deltaic::sql
