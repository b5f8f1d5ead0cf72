#include "wire/sessions/executor.hpp"

#include <duckdb/catalog/catalog_search_path.hpp>
#include <duckdb/main/client_data.hpp>

#include "database/result_builder.hpp"
#include "deltaic/text.hpp"
#include "wire/sessions/copy.hpp"

namespace deltaic::wire {

/// Runs one command of any sort, and gives its tag.
class Executor::Run {
 public:
  Run(Executor& executor, Portal& portal, bool is_last)
      : executor_(executor),
        client_(executor.client_),
        transactions_(executor.transactions),
        portal_(portal),
        is_last_(is_last) {}

  std::string operator()(const Sql& sql) {
    executor_.free_connection();
    transactions_.prepare(is_last_ && sql.sort != Sql::Sort::kQuery);
    if (sql.locks) transactions_.take_turn();
    if (sql.reads_definitions) client_.catalog().update(client_.connection());
    if (sql.sort == Sql::Sort::kOther) executor_.statements.forget_types();
    database::Answer answer =
        database::run_or_stream(client_.connection(), sql.text, std::move(portal_.parameters));
    if (const auto* result = std::get_if<Result>(&answer);
        result != nullptr && !result->is_query() && sql.sort == Sql::Sort::kWrite)
      return sql.tag + std::to_string(database::ResultBuilder::data_of(*result)
                                          .rows->GetRows()
                                          .GetValue(0, 0)
                                          .GetValue<std::int64_t>());
    if (auto rows = sql.hides_rows ? nullptr : rows_of(client_.context(), std::move(answer)))
      executor_.streaming_ = portal_.cursor = std::make_shared<Cursor>(std::move(rows));
    return sql.tag;
  }

  std::string operator()(const Subscribe& subscription) {
    const auto wait = [&client = client_](const subscriptions::Bell& bell) {
      if (client.connection().holds_up_writers())
        throw Refusal(state::kInTransaction,
                      "a transaction that has written cannot wait for changes, as no other could commit");
      client.flush();
      client.control.wait(bell);
    };
    portal_.cursor = std::make_shared<Cursor>(subscribed_rows(feed_of(client_, subscription), wait));
    return "SELECT ";
  }

  std::string operator()(const Begin& begin) {
    executor_.free_connection();
    return transactions_.run(begin);
  }

  std::string operator()(const EndTransaction& end) { return transactions_.run(end); }

  std::string operator()(const Savepoint& savepoint) {
    if (savepoint.action != Savepoint::Action::kRelease) executor_.free_connection();
    return transactions_.run(savepoint);
  }

  std::string operator()(const Set& set) {
    change_settings([&] {
      for (const auto& [name, value, is_local] : set.assignments) client_.settings.set(name, value, is_local);
    });
    return set.tag;
  }

  std::string operator()(ResetAll /*reset*/) {
    change_settings([&] { client_.settings.reset_all(); });
    return "RESET";
  }

  std::string operator()(DiscardAll /*discard*/) {
    if (client_.is_in_block)
      throw Refusal(state::kInTransaction, "DISCARD ALL cannot run inside a transaction");
    executor_.portals.clear();
    executor_.prepared_statements.clear();
    executor_.statements.forget_types();
    transactions_.sync();
    client_.settings.reset_all();
    client_.control.without_connection([&]() -> database::Connection& { return client_.reconnect(); });
    return "DISCARD ALL";
  }

  std::string operator()(const Deallocate& deallocate) {
    if (!deallocate.name) {
      executor_.prepared_statements.clear();
      return "DEALLOCATE ALL";
    }
    // Any other may be one of DuckDB's `PREPARE`.
    if (executor_.prepared_statements.erase(*deallocate.name) == 0)
      (*this)(Sql{"DEALLOCATE " + sql_identifier(*deallocate.name)});
    return "DEALLOCATE";
  }

  std::string operator()(const CloseCursor& close) {
    if (close.name) executor_.portal(*close.name);
    std::erase_if(executor_.portals, [&](const auto& portal) {
      return close.name ? portal.first == close.name : !portal.first.empty();
    });
    return close.name ? "CLOSE CURSOR" : "CLOSE CURSOR ALL";
  }

  std::string operator()(const Declare& declare) {
    if (!client_.is_in_block && !declare.is_held)
      throw Refusal(state::kNoTransaction, "a cursor needs a transaction, or WITH HOLD");
    if (executor_.portals.contains(declare.name))
      throw Refusal(state::kPortalExists, "the cursor " + declare.name + " already exists");
    executor_.portals[declare.name] =
        std::make_shared<Portal>(Portal{.statement = std::make_shared<Prepared>(),
                                        .formats = {declare.is_binary},
                                        .is_held = declare.is_held,
                                        .has_run = true,
                                        .savepoints_before = transactions_.savepoints_made(),
                                        .tag = "SELECT ",
                                        .cursor = open(declare.source)});
    return "DECLARE CURSOR";
  }

  std::string operator()(const Fetch& fetch) {
    const Portal& source = *executor_.portal(fetch.name);
    if (!source.cursor)
      throw Refusal(state::kNoSuchPortal, "the portal " + fetch.name + " has no rows to fetch");
    if (fetch.only_moves) {
      const auto skip = [&](auto /*columns*/, std::size_t /*row*/) { client_.control.check(); };
      return "MOVE " +
             std::to_string(source.cursor->take(client_.context(), fetch.rows, source.formats, skip));
    }
    if (portal_.formats.empty()) portal_.formats = source.formats;
    portal_.cursor = source.cursor;
    portal_.rows_left = fetch.rows;
    return "FETCH ";
  }

  std::string operator()(const Copy& copy) {
    if (!copy.table.empty()) executor_.free_connection();
    if (copy.is_in) {
      if (client_.connection().in_transaction()) transactions_.prepare(false);
      return "COPY " + std::to_string(copy_in(client_, copy, [&] { transactions_.prepare(is_last_); }));
    }
    const auto rows =
        open(copy.table.empty() ? copy.source
                                : Sql{.text = query_of_table(client_, copy), .sort = Sql::Sort::kQuery});
    return "COPY " + std::to_string(copy_out(client_, *rows, copy.format));
  }

  std::string operator()(Ignored ignored) const { return ignored.tag; }

  static std::unique_ptr<subscriptions::Feed> feed_of(Client& client, const Subscribe& subscription) {
    const store::SnapshotPtr now = client.connection().storage().lease({}).snapshot;
    store::Name name = subscription.name;
    for (const auto& entry : duckdb::ClientData::Get(client.context()).catalog_search_path->GetSetPaths()) {
      const store::Name found{entry.GetSchema().GetIdentifierName(), name.name};
      if (!subscription.is_bare || !now->objects.find(found, store::Category::kTable)) continue;
      name = found;
      break;
    }
    return std::make_unique<subscriptions::Feed>(client.served->database, name, subscription.since);
  }

 private:
  std::shared_ptr<Cursor> open(const std::variant<Sql, Subscribe>& source) {
    is_last_ = false;
    std::visit(*this, source);
    if (!portal_.cursor) throw Refusal(state::kNotSupported, "that statement gives no rows");
    return std::move(portal_.cursor);
  }

  void change_settings(const std::function<void()>& change) {
    executor_.free_connection();
    executor_.statements.forget_types();
    transactions_.note_settings();
    change();
    client_.settings.apply(client_.connection());
  }

  Executor& executor_;
  Client& client_;
  Transactions& transactions_;
  Portal& portal_;
  bool is_last_;
};

Executor::Executor(Client& client)
    : statements(client),
      transactions(client, [this](bool commits) { end_portals(commits); }),
      client_(client) {}

void Executor::run(Portal& portal, bool is_last) try {
  const std::shared_ptr<const Command> command = portal.statement->command;
  const auto* savepoint = std::get_if<Savepoint>(command.get());
  if (!std::holds_alternative<EndTransaction>(*command) &&
      (savepoint == nullptr || savepoint->action != Savepoint::Action::kRollBack))
    transactions.refuse_if_failed();
  portal.has_run = true;
  portal.savepoints_before = transactions.savepoints_made();
  portal.tag = std::visit(Run(*this, portal, is_last), *command);
  client_.send_warnings();
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

Fields Executor::describe(Prepared& statement) try {
  if (statement.sql() != nullptr) {
    transactions.refuse_if_failed();
    free_connection();
  }
  Fields fields = statements.describe(statement);
  if (const auto* subscription = std::get_if<Subscribe>(statement.command.get()))
    return Cursor(subscribed_rows(Run::feed_of(client_, *subscription), {})).fields();
  const auto* fetch = std::get_if<Fetch>(statement.command.get());
  const auto source = fetch != nullptr && !fetch->only_moves ? portals.find(fetch->name) : portals.end();
  return source != portals.end() && source->second->cursor ? source->second->cursor->fields() : fields;
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

const std::shared_ptr<Portal>& Executor::portal(std::string_view name) {
  const auto found = portals.find(name);
  if (found == portals.end())
    throw Refusal(state::kNoSuchPortal, "there is no cursor or portal \"" + std::string(name) + '"');
  return found->second;
}

const std::shared_ptr<Prepared>& Executor::prepared(std::string_view name) {
  const auto found = prepared_statements.find(name);
  if (found == prepared_statements.end())
    throw Refusal(state::kNoSuchStatement, "there is no prepared statement \"" + std::string(name) + '"');
  return found->second;
}

void Executor::free_connection() {
  if (const auto cursor = std::exchange(streaming_, {}).lock()) cursor->settle();
}

void Executor::end_portals(bool commits) {
  // One that is held has become free of its transaction at that one's commit.
  std::erase_if(portals, [&](const auto& named) {
    const Portal& portal = *named.second;
    return commits ? !portal.is_held
                   : !portal.has_outlasted && portal.savepoints_before >= transactions.last_savepoint();
  });
  for (const auto& [name, portal] : portals) portal->has_outlasted |= commits;
  commits ? free_connection() : statements.forget_types();
}

}  // namespace deltaic::wire
