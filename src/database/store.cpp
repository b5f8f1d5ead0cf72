#include "connectors/contract/uri.hpp"
#include "database/delta.hpp"
#include "database/object_backup.hpp"
#include "database/refresh.hpp"
#include "database/script.hpp"
#include "database/sharded_store.hpp"
#include "database/store_impl.hpp"
#include "database/writes.hpp"
#include "sql/definitions.hpp"
#include "store/upkeep/backup.hpp"

namespace deltaic {

using database::Connection;
using database::WriteKind;

namespace {

std::shared_ptr<database::Database> open_database(const std::filesystem::path& folder, bool read_only) try {
  auto opened = database::Database::open(folder);
  // Another process may have made the store since this one opened the folder.
  if (read_only && opened->storage().catalog() == nullptr) opened->storage().lease({});
  if (read_only && opened->storage().catalog() == nullptr)
    throw StoreError("there is no store in " + opened->storage().folder().string());
  return opened;
} catch (const std::filesystem::filesystem_error& error) {
  throw StoreError("cannot open " + folder.string() + ": " + error.code().message());
} catch (...) {
  sql::rethrow_current();
}

bool write(Connection& connection, WriteKind kind, const std::string& name, Rows rows,
           const WriteOptions& options) {
  return database::write_rows(connection, {sql::parse_name(name), kind, options.pk, true, options.retention},
                              std::move(rows));
}

}  // namespace

void Store::Impl::refuse_if_inherited() const {
  if (!is_inherited()) return;
  throw StoreError("this store was opened by process " + std::to_string(process) +
                   ", and a forked child cannot use it; open it again in the child");
}

Store::Impl::Following::Following(Impl& store) : store_(store) {
  store.call([&](Connection& parent) {
    if (parent.in_transaction() && parent.was_begun_on_this_thread())
      throw QueryError("a store cannot be followed inside a transaction");
    connection = parent.connect();
    connection->leave_out(parent.left_out());
    sql::copy_settings(parent.context(), connection->context());
    const std::lock_guard lock(store.interrupting);
    store.followers.push_back(this);
  });
}

Store::Impl::Following::~Following() {
  std::unique_lock lock(store_.interrupting);
  auto ended = std::move(connection);
  lock.unlock();
  ended.reset();
  lock.lock();
  std::erase(store_.followers, this);
  store_.follower_ended.notify_all();
}

Store::Impl::Turn::Turn(Impl& store) : store_(store), lock_(store.turns, std::defer_lock) {
  store.refuse_if_inherited();
  lock_.lock();
  if (!store.connection) throw StoreError("the store is closed");
  if (store.calls_running++ == 0) store.connection->clear_interrupt();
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
  OpenOptions chosen = options;
  if (const char* seconds = std::getenv("DELTAIC_WAIT");
      !chosen.timeout && seconds != nullptr && *seconds != 0) {
    char* end = nullptr;
    chosen.timeout.emplace(std::strtod(seconds, &end));
    if (*end != 0)
      throw QueryError(std::string("the time to wait must be a number of seconds, not ") + seconds);
  }
  if (chosen.timeout && !(chosen.timeout->count() >= 0))
    throw QueryError("timeout must be zero or more seconds");
  auto impl = std::make_unique<Impl>();
  impl->connection = std::make_unique<Connection>(open_database(folder, chosen.read_only), chosen);
  if (chosen.shards) database::open_with_shards(*impl->connection, *chosen.shards);
  return Store(std::move(impl));
}

Store Store::temporary(std::optional<std::chrono::duration<double>> timeout) try {
  auto impl = std::make_unique<Impl>();
  impl->connection =
      std::make_unique<Connection>(database::Database::temporary(), OpenOptions{.timeout = timeout});
  return Store(std::move(impl));
} catch (...) {
  sql::rethrow_current();
}

Store Store::connect() {
  impl_->refuse_if_inherited();
  const std::lock_guard lock(impl_->interrupting);
  if (!impl_->connection) throw StoreError("the store is closed");
  auto impl = std::make_unique<Impl>();
  impl->connection = impl_->connection->connect();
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

void Store::on_warning(std::function<void(const std::string&)> listener) {
  impl_->call([&](Connection& connection) { connection.listen(std::move(listener)); });
}

bool Store::append_table(const std::string& name, Rows rows, const AppendOptions& options) {
  return impl_->call([&](Connection& connection) {
    const database::WriteRequest request{sql::parse_name(name), WriteKind::kAppend, options.pk,
                                         options.fail_on_conflict, options.retention};
    return database::write_rows(connection, request, std::move(rows));
  });
}

bool Store::merge_table(const std::string& name, Rows rows, const WriteOptions& options) {
  return impl_->call([&](Connection& connection) {
    return write(connection, WriteKind::kMerge, name, std::move(rows), options);
  });
}

bool Store::write_table(const std::string& name, Rows rows, const WriteOptions& options) {
  return impl_->call([&](Connection& connection) {
    return write(connection, WriteKind::kOverwrite, name, std::move(rows), options);
  });
}

bool Store::apply_zset(const std::string& name, Rows zset, const WriteOptions& options) {
  return impl_->call([&](Connection& connection) {
    return write(connection, WriteKind::kZset, name, std::move(zset), options);
  });
}

Result Store::read_table(const std::string& name) {
  return impl_->call([&](Connection& connection) {
    return database::run_script(connection, "FROM " + sql::qualified(sql::parse_name(name)), {});
  });
}

Delta Store::read_delta(const std::string& name, std::optional<std::uint64_t> since) {
  return impl_->call([&](Connection& connection) {
    std::optional<Delta> delta;
    connection.read([&](const store::Transaction& transaction) {
      const store::ObjectPtr object = sql::require_rows(transaction, sql::parse_name(name));
      const auto position = since ? database::position_at(transaction, *object, *since) : std::nullopt;
      delta = database::read_delta(connection.context(), transaction, *object, position);
    });
    return *delta;
  });
}

void Store::transaction(const std::function<void()>& body, bool writes) {
  impl_->call([&](Connection& connection) {
    connection.begin(writes ? Connection::Intent::kWrites : Connection::Intent::kReads);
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
    connection.read([&](const store::Transaction& transaction) {
      const bool has_shards = transaction.member().is_head();
      if (connectors::has_other_scheme(folder)) {
        if (has_shards)
          throw QueryError(
              "a store with shards cannot be backed up to an object store; name a folder that all nodes "
              "share");
        version = database::back_up_to_objects(transaction, folder);
        return;
      }
      if (has_shards) connection.database().head().hold(transaction);
      version = store::back_up(transaction, folder, FileSystem::local(), [&] {
        if (has_shards) connection.database().head().back_up(transaction, folder);
      });
    });
    return version;
  });
}

std::uint64_t Store::version() {
  return impl_->call([](Connection& connection) { return connection.version(); });
}

void Store::interrupt(bool spares_followers) {
  if (impl_->is_inherited()) return;
  const std::lock_guard lock(impl_->interrupting);
  if (impl_->connection) impl_->connection->interrupt();
  for (const Impl::Following* follower : impl_->followers) {
    if (follower->connection && !spares_followers) follower->connection->interrupt();
  }
}

Activity Store::activity() {
  if (impl_->is_inherited()) return {};
  const std::lock_guard lock(impl_->interrupting);
  const auto& shown = impl_->followers.empty() ? impl_->connection : impl_->followers.front()->connection;
  return shown ? shown->activity() : Activity{};
}

void Store::close() {
  // It is the parent's, and taking it apart would remove its files.
  if (impl_->is_inherited()) return static_cast<void>(impl_->connection.release());
  std::unique_ptr<Connection> connection;
  {
    const std::lock_guard turn(impl_->turns);
    const std::lock_guard lock(impl_->interrupting);
    if (impl_->calls_running > 0 ||
        std::ranges::count(impl_->followers, std::this_thread::get_id(), &Impl::Following::thread) > 0)
      throw StoreError("a store cannot be closed from inside one of its own calls");
    connection = std::move(impl_->connection);
    impl_->is_closing = true;
  }
  if (!connection) return;
  if (connection->in_transaction()) connection->roll_back();
  std::unique_lock lock(impl_->interrupting);
  impl_->follower_ended.wait(lock, [&] { return impl_->followers.empty(); });
  lock.unlock();
  connection->close();
}

}  // namespace deltaic
