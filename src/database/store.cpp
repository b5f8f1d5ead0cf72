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

using engine::Session;
using engine::WriteKind;

namespace {

std::unique_ptr<Session> open_session(const std::filesystem::path& folder, bool read_only) {
  try {
    return std::make_unique<Session>(folder, read_only);
  } catch (const std::filesystem::filesystem_error& error) {
    throw StoreError("cannot open " + folder.string() + ": " + error.code().message());
  } catch (...) {
    sql::rethrow_current();
  }
}

bool write(Session& session, WriteKind kind, const std::string& name, Rows rows,
           const WriteOptions& options) {
  return engine::write_rows(session, {sql::parse_name(name), kind, options.pk, true, options.retention},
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
  impl->session = open_session(folder, options.read_only);
  return Store(std::move(impl));
}

Store Store::temporary() {
  auto impl = std::make_unique<Impl>();
  impl->scratch = std::make_unique<store::ScratchFolder>();
  impl->session = open_session(impl->scratch->folder(), false);
  return Store(std::move(impl));
}

Result Store::sql(const std::string& text, Arguments arguments) {
  return impl_->call(
      [&](Session& session) { return engine::run_script(session, text, std::move(arguments)); });
}

std::vector<RefreshReport> Store::refresh(const std::optional<std::string>& name, bool full) {
  return impl_->call([&](Session& session) {
    return engine::refresh(session, name ? std::optional(sql::parse_name(*name)) : std::nullopt, full);
  });
}

void Store::follow(const FollowOptions& options) {
  impl_->call([&](Session& session) { engine::Follower(session, options, {.is_following = true}).run(); });
}

void Store::on_warning(std::function<void(const std::string&)> listener) {
  impl_->call([&](Session& session) { session.on_warning = std::move(listener); });
}

bool Store::append_table(const std::string& name, Rows rows, const AppendOptions& options) {
  return impl_->call([&](Session& session) {
    const engine::WriteRequest request{sql::parse_name(name), WriteKind::kAppend, options.pk,
                                       options.fail_on_conflict, options.retention};
    return engine::write_rows(session, request, std::move(rows));
  });
}

bool Store::merge_table(const std::string& name, Rows rows, const WriteOptions& options) {
  return impl_->call(
      [&](Session& session) { return write(session, WriteKind::kMerge, name, std::move(rows), options); });
}

bool Store::write_table(const std::string& name, Rows rows, const WriteOptions& options) {
  return impl_->call([&](Session& session) {
    return write(session, WriteKind::kOverwrite, name, std::move(rows), options);
  });
}

bool Store::apply_zset(const std::string& name, Rows zset, const WriteOptions& options) {
  return impl_->call(
      [&](Session& session) { return write(session, WriteKind::kZset, name, std::move(zset), options); });
}

Result Store::read_table(const std::string& name) {
  return impl_->call([&](Session& session) {
    return engine::run_script(session, "FROM " + sql::qualified(sql::parse_name(name)), {});
  });
}

Delta Store::read_delta(const std::string& name, std::optional<std::uint64_t> since) {
  return impl_->call([&](Session& session) {
    std::optional<Delta> delta;
    session.run(Session::Intent::kMayWrite, [&](const store::Transaction& transaction) {
      const store::ObjectPtr object = sql::require_rows(transaction, sql::parse_name(name));
      const auto position = since ? engine::position_at(transaction, *object, *since) : std::nullopt;
      delta = engine::read_delta(session.context(), transaction, *object, position);
    });
    return *delta;
  });
}

void Store::transaction(const std::function<void()>& body) {
  impl_->call([&](Session& session) {
    session.begin();
    try {
      body();
    } catch (...) {
      if (session.in_transaction()) session.roll_back();
      throw;
    }
    session.commit();
  });
}

std::uint64_t Store::backup(const std::filesystem::path& folder) {
  return impl_->call([&](Session& session) {
    store::Version version = 0;
    session.run(Session::Intent::kMayWrite, [&](const store::Transaction& transaction) {
      version = store::back_up(transaction, folder);
    });
    return version;
  });
}

std::uint64_t Store::version() {
  return impl_->call([](Session& session) { return session.version(); });
}

void Store::interrupt() {
  if (impl_->is_inherited()) return;
  const std::lock_guard lock(impl_->interrupting);
  if (impl_->session) impl_->session->interrupt();
}

Activity Store::activity() {
  if (impl_->is_inherited()) return {};
  const std::lock_guard lock(impl_->interrupting);
  return impl_->session ? impl_->session->activity() : Activity{};
}

std::string Store::graph(GraphFormat format) {
  return impl_->call([&](Session& session) {
    std::vector<engine::ObjectStatus> objects;
    session.run(Session::Intent::kMayWrite,
                [&](const store::Transaction& transaction) { objects = engine::survey(transaction); });
    return format == GraphFormat::kText ? engine::graph_as_text(objects) : engine::graph_as_mermaid(objects);
  });
}

void Store::close() {
  if (impl_->is_inherited()) {
    // They are the parent's, and taking them apart would remove its files.
    std::ignore = impl_->session.release();
    std::ignore = impl_->scratch.release();
    return;
  }
  const std::lock_guard turn(impl_->turns);
  if (impl_->calls_running > 0) throw StoreError("a store cannot be closed from inside one of its own calls");
  // The session goes before the folder of a temporary store, also if its last upkeep fails.
  const auto scratch = std::move(impl_->scratch);
  std::unique_ptr<Session> session;
  {
    const std::lock_guard lock(impl_->interrupting);
    session = std::move(impl_->session);
  }
  if (!session) return;
  if (session->in_transaction()) session->roll_back();
  session->clear_interrupt();
  if (!scratch) session->storage().settle();
}

}  // namespace deltaic
