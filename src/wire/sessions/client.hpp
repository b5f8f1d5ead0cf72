#pragma once

#include "deltaic/server.hpp"
#include "sql/confinement.hpp"
#include "wire/catalog/pg_catalog.hpp"
#include "wire/protocol/link.hpp"
#include "wire/protocol/messages.hpp"
#include "wire/sessions/control.hpp"

namespace deltaic::wire {

inline constexpr std::size_t kLongestMessage = 64 << 20;

/// A database that is ready for clients.
struct Served {
  Served(std::shared_ptr<database::Database> given, const ServeOptions& options);

  std::shared_ptr<database::Database> database;
  sql::Confinement confinement;
  CatalogNames names;
};

/// What the parts of a session share: its link, its settings and its connection to the store.
class Client {
 public:
  Client(Link& given_link, Control& given_control, std::shared_ptr<const Served> given_served,
         const ServeOptions& options, const std::string& user, bool only_reads);

  database::Connection& connection() { return *connection_; }
  duckdb::ClientContext& context() { return connection_->context(); }
  ClientCatalog& catalog() { return *catalog_; }
  /// Leaves nothing of the connection but its settings.
  database::Connection& reconnect();

  /// These wait for as long as the client may be silent, and then throw a `FatalRefusal`.
  Request receive();
  char peek();
  /// Sends what is in `link.out()`: all, or only if it is much.
  void flush(bool all = true);
  void send_warnings();

  Link& link;
  Control& control;
  const std::shared_ptr<const Served> served;
  const bool is_read_only;
  Settings settings;
  /// Whether it has said `BEGIN`.
  bool is_in_block = false;
  /// Of the last message, also if that was malformed.
  char last_type = 0;

 private:
  /// None is no limit.
  std::optional<std::chrono::steady_clock::duration> patience();
  template <class Wait>
  auto with_patience(Wait wait);

  const ServeOptions& options_;
  std::mutex warnings_mutex_;
  std::vector<std::string> warnings_;
  std::optional<database::Connection> connection_;
  ClientCatalog* catalog_ = nullptr;
};

}  // namespace deltaic::wire
