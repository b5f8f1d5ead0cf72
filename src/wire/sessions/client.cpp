#include "wire/sessions/client.hpp"

namespace deltaic::wire {
namespace {

/// For a client that holds up no writer, but keeps a snapshot's files from being removed.
constexpr std::chrono::hours kLongestHold{1};

}  // namespace

Served::Served(std::shared_ptr<database::Database> given, const ServeOptions& options)
    : database(std::move(given)),
      confinement(options.allowed_paths,
                  {database->storage().folder(),
                   options.tls_key.empty() ? database->storage().folder() : options.tls_key}),
      names(install_catalog(database->duckdb())) {
  // A type's or a function's name would do that, and no guard of a session sees it.
  duckdb::Connection setter(database->duckdb());
  sql::run(setter, "SET GLOBAL autoload_known_extensions = false");
}

Client::Client(Link& given_link, Control& given_control, std::shared_ptr<const Served> given_served,
               const ServeOptions& options, const std::string& user, bool only_reads)
    : link(given_link),
      control(given_control),
      served(std::move(given_served)),
      is_read_only(only_reads),
      settings(user, only_reads),
      options_(options) {
  reconnect();
}

database::Connection& Client::reconnect() {
  connection_.emplace(served->database, OpenOptions{.read_only = is_read_only});
  connection_->session().confinement = &served->confinement;
  connection_->serves_clients = true;
  connection_->listen([this](const std::string& message) {
    const std::scoped_lock lock(warnings_mutex_);
    warnings_.push_back(message);
  });
  catalog_ = &ClientCatalog::add_to(*connection_, settings);
  settings.apply_all(*connection_);
  return *connection_;
}

std::optional<std::chrono::steady_clock::duration> Client::patience() {
  using Duration = std::chrono::steady_clock::duration;
  if (!connection_->in_transaction() && !is_in_block) return std::nullopt;
  const Duration limit =
      connection_->holds_up_writers() ? std::chrono::ceil<Duration>(options_.idle_timeout) : kLongestHold;
  return settings.idle_timeout().count() > 0 ? std::min<Duration>(limit, settings.idle_timeout()) : limit;
}

template <class Wait>
auto Client::with_patience(Wait wait) {
  const auto limit = patience();
  try {
    return wait(limit ? std::chrono::steady_clock::now() + *limit : Deadline::max());
  } catch (const TimedOut&) {
    throw FatalRefusal(
        state::kIdleInTransaction,
        duckdb::StringUtil::Format(
            "the transaction was rolled back and the connection closed, as it was idle for %g s",
            std::chrono::duration<double>(limit.value()).count()));
  }
}

Request Client::receive() {
  const auto [type, body] =
      with_patience([&](Deadline deadline) { return link.receive(kLongestMessage, deadline); });
  last_type = type;
  return read_request(type, body);
}

char Client::peek() {
  return with_patience([&](Deadline deadline) { return link.peek(deadline); });
}

void Client::flush(bool all) {
  if (!all && !link.is_full()) return;
  link.flush(connection_->holds_up_writers() ? patience().value() : kLongestHold);
}

void Client::send_warnings() {
  const std::scoped_lock lock(warnings_mutex_);
  for (const std::string& message : std::exchange(warnings_, {})) put_warning(link.out(), message);
}

}  // namespace deltaic::wire
