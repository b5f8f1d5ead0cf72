#include "database/delta.hpp"
#include "database/refresh.hpp"
#include "database/script.hpp"
#include "server/graph.hpp"
#include "database/store_impl.hpp"
#include "jobs/follower.hpp"
#include "database/writes.hpp"
#include "sql/definitions.hpp"
#include "store/upkeep/backup.hpp"

namespace deltaic {

using database::Connection;
using database::WriteKind;

namespace {

std::unique_ptr<Connection> open_session(const std::filesystem::path& folder, bool read_only) {
  try {
    return std::make_unique<Connection>(folder, read_only);
  } catch (const std::filesystem::filesystem_error& error) {
    throw StoreError("cannot open " + folder.string() + ": " + error.code().message());
  } catch (...) {
    sql::rethrow_current();
  }
}

bool write(Connection& connection, WriteKind kind, const std::string& name, Rows rows,
           const WriteOptions& options) {
  return database::write_rows(connection, {sql::parse_name(name), kind, options.pk, true, options.retention},
                            std::move(rows));
}

}  // namespace

Store::Impl::Turn::Turn(Impl& store) : store_(store), lock_(store.turns, std::defer_lock) {
  if (store.is_inherited()) {
    throw StoreError("this store was opened by process " + std::to_string(store.process) +
                     ", and a forked child cannot use it; open it again in the child");
  }
  lock_.lock();
  if (!store.session) throw StoreError("the store is closed");
  if (store.calls_running++ == 0) store.session->clear_interrupt();
}

Store::Store(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Store::Store(Store&&) noexcept = default;

Store& Store::operator=(Store&& other) noexcept {
  const Store replaced(std::exchange(impl_, std::move(other.impl_)));
  return *this;
}

Store::~Store() {
  try {
    if (impl_) close();
  } catch (const std::exception&) {
    // Every commit that returned is durable. What failed was upkeep, which the next writer does again.
    return;
  }
}

Store Store::open(const std::filesystem::path& folder, const OpenOptions& options) {
  auto impl = std::make_unique<Impl>();
  impl->connection = open_session(folder, options.read_only);
  return Store(std::move(impl));
}

Store Store::temporary() {
  auto impl = std::make_unique<Impl>();
  impl->scratch = std::make_unique<store::ScratchFolder>();
  impl->connection = open_session(impl->scratch->folder(), false);
  return Store(std::move(impl));
}

Result Store::sql(const std::string& text, Arguments arguments) {
  return impl_->call(
      [&](Connection& connection) { return database::run_script(connection, text, std::move(arguments)); });
}

std::vector<RefreshReport> Store::refresh(const std::optional<std::string>& name, bool full) {
  return impl_->call([&](Connection& connection) {
    return database::refresh(connection, name ? std::optional(sql::parse_name(*name)) : std::nullopt, full);
  });
}

void Store::follow(const FollowOptions& options) {
  impl_->call([&](Connection& connection) { jobs::Follower(connection, options, {.is_following = true}).run(); });
}

void Store::on_warning(std::function<void(const std::string&)> listener) {
  impl_->call([&](Connection& connection) { connection.on_warning = std::move(listener); });
}

bool Store::append_table(const std::string& name, Rows rows, const AppendOptions& options) {
  return impl_->call([&](Connection& connection) {
    const database::WriteRequest request{sql::parse_name(name), WriteKind::kAppend, options.pk,
                                       options.fail_on_conflict, options.retention};
    return database::write_rows(connection, request, std::move(rows));
  });
}

bool Store::merge_table(const std::string& name, Rows rows, const WriteOptions& options) {
  return impl_->call(
      [&](Connection& connection) { return write(connection, WriteKind::kMerge, name, std::move(rows), options); });
}

bool Store::write_table(const std::string& name, Rows rows, const WriteOptions& options) {
  return impl_->call([&](Connection& connection) {
    return write(connection, WriteKind::kOverwrite, name, std::move(rows), options);
  });
}

bool Store::apply_zset(const std::string& name, Rows zset, const WriteOptions& options) {
  return impl_->call(
      [&](Connection& connection) { return write(connection, WriteKind::kZset, name, std::move(zset), options); });
}

Result Store::read_table(const std::string& name) {
  return impl_->call([&](Connection& connection) {
    return database::run_script(connection, "FROM " + sql::qualified(sql::parse_name(name)), {});
  });
}

Delta Store::read_delta(const std::string& name, std::optional<std::uint64_t> since) {
  return impl_->call([&](Connection& connection) {
    std::optional<Delta> delta;
    connection.run(Connection::Intent::kMayWrite, [&](const store::Transaction& transaction) {
      const store::ObjectPtr object = sql::require_rows(transaction, sql::parse_name(name));
      const auto position = since ? database::position_at(transaction, *object, *since) : std::nullopt;
      delta = database::read_delta(connection.context(), transaction, *object, position);
    });
    return *delta;
  });
}

void Store::transaction(const std::function<void()>& body) {
  impl_->call([&](Connection& connection) {
    connection.begin();
    try {
      body();
    } catch (...) {
      if (connection.in_transaction()) connection.roll_back();
      throw;
    }
    connection.commit();
  });
}

std::uint64_t Store::backup(const std::filesystem::path& folder) {
  return impl_->call([&](Connection& connection) {
    store::Version version = 0;
    connection.run(Connection::Intent::kMayWrite, [&](const store::Transaction& transaction) {
      version = store::back_up(transaction, folder);
    });
    return version;
  });
}

std::uint64_t Store::version() {
  return impl_->call([](Connection& connection) { return connection.version(); });
}

void Store::interrupt() {
  if (impl_->is_inherited()) return;
  const std::lock_guard lock(impl_->interrupting);
  if (impl_->connection) impl_->connection->interrupt();
}

Activity Store::activity() {
  if (impl_->is_inherited()) return {};
  const std::lock_guard lock(impl_->interrupting);
  return impl_->connection ? impl_->connection->activity() : Activity{};
}

std::string Store::graph(GraphFormat format) {
  return impl_->call([&](Connection& connection) {
    std::vector<server::ObjectStatus> objects;
    connection.run(Connection::Intent::kMayWrite,
                [&](const store::Transaction& transaction) { objects = server::survey(transaction); });
    return format == GraphFormat::kText ? server::graph_as_text(objects) : server::graph_as_mermaid(objects);
  });
}

void Store::close() {
  if (impl_->is_inherited()) {
    // They are the parent's, and taking them apart would remove its files.
    std::ignore = impl_->connection.release();
    std::ignore = impl_->scratch.release();
    return;
  }
  const std::lock_guard turn(impl_->turns);
  if (impl_->calls_running > 0) throw StoreError("a store cannot be closed from inside one of its own calls");
  // The session goes before the folder of a temporary store, also if its last upkeep fails.
  const auto scratch = std::move(impl_->scratch);
  std::unique_ptr<Connection> connection;
  {
    const std::lock_guard lock(impl_->interrupting);
    connection = std::move(impl_->connection);
  }
  if (!connection) return;
  if (connection->in_transaction()) connection->roll_back();
  connection->clear_interrupt();
  if (!scratch) connection->storage().settle();
}

}  // namespace deltaic
