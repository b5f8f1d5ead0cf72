#include "deltaic/server.hpp"

#include <future>

#include "connectors/contract/uri.hpp"
#include "database/store_impl.hpp"
#include "deltaic/text.hpp"
#include "server/access.hpp"
#include "server/http_port.hpp"
#include "server/upkeeper.hpp"
#include "wire/sessions/sql_port.hpp"

namespace deltaic {

struct Server::Impl {
  /// One that writes needs `parent`.
  Impl(const std::filesystem::path& folder, database::Connection* parent, ServeOptions given)
      : has_made_token(given.token.empty()),
        options(server::checked(std::move(given))),
        store(absolute(folder), parent != nullptr ? parent->shared_database() : nullptr, options.write) {
    if (options.write) {
      upkeeper.emplace(*parent);
      if (options.on_warning) upkeeper->connection().listen(options.on_warning);
    }
    store.database();
    http.emplace(options, store);
    if (options.sql_port) sql.emplace(options, [this] { return store.database(); });
    if (upkeeper && sql) upkeeper->connection().storage().announce(sql_address(""));
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    if (upkeeper && sql) upkeeper->connection().storage().announce("");
  }

  std::string place(int port) const {
    return (options.host.find(':') != std::string::npos ? "[" + options.host + "]" : options.host) + ":" +
           std::to_string(port);
  }

  std::string sql_address(const std::string& password) const {
    return sql ? "postgresql://deltaic" + (password.empty() ? "" : ":" + password) + "@" +
                     place(sql->number()) + "/" + sql::kCatalogName
               : "";
  }

  bool has_made_token;
  ServeOptions options;
  server::ServedStore store;
  std::optional<server::Upkeeper> upkeeper;
  std::optional<server::HttpPort> http;
  std::optional<wire::SqlPort> sql;
};

Server::Server(const std::filesystem::path& folder, ServeOptions options) try {
  if (!options.write) {
    impl_ = std::make_unique<Impl>(folder, nullptr, std::move(options));
    return;
  }
  Store store = Store::open(folder);
  impl_ = std::move(Server(store, std::move(options)).impl_);
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

Server::Server(Store& store, ServeOptions options)
    : impl_(store.impl_->call([&](database::Connection& connection) {
        if (connection.in_transaction())
          throw QueryError("a store cannot be served from inside a transaction");
        return std::make_unique<Impl>(connection.storage().folder(), &connection, std::move(options));
      })) {}

Server::~Server() = default;

std::string Server::address() const {
  return (impl_->options.tls_certificate.empty() ? "http://" : "https://") +
         impl_->place(impl_->http->number());
}

std::string Server::sql_address() const { return impl_->sql_address(""); }

const std::string& Server::token() const { return impl_->options.token; }

std::string Server::address_with_token() const {
  return address() + '/' + server::token_query(impl_->options);
}

std::string Server::greeting() const {
  // A token that was given outlives this run, so it stays out of logs.
  const bool shows_token = impl_->has_made_token;
  const std::string first = "Serving " + printable(connectors::shown_path(impl_->store.folder())) + " at " +
                            (shows_token ? address_with_token() : address()) + "\n";
  if (!impl_->sql) return first;
  return first + (impl_->options.write ? "Taking SQL at " : "Taking queries at ") +
         impl_->sql_address(shows_token ? token() : "") + "\n";
}

void Server::run() {
  // Whichever part ends, the others end too.
  const auto start = [this](auto& part) {
    return std::async(part ? std::launch::async : std::launch::deferred, [this, &part] {
      const std::shared_ptr<void> running(nullptr, [this](void*) { stop(); });
      if (part) part->run();
    });
  };
  std::array parts{start(impl_->http), start(impl_->sql), start(impl_->upkeeper)};
  for (std::future<void>& part : parts) part.get();
}

void Server::stop() {
  if (impl_->sql) impl_->sql->stop();
  if (impl_->upkeeper) impl_->upkeeper->stop();
  impl_->http->stop();
}

}  // namespace deltaic
