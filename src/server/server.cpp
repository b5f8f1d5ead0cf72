#include "deltaic/server.hpp"

#include <httplib.h>

#include <charconv>
#include <semaphore>

#include "database/database.hpp"
#include "page_files.hpp"
#include "server/access.hpp"
#include "server/connection_threads.hpp"
#include "server/page_data.hpp"
#include "server/prometheus.hpp"
#include "streams/sources/other_store.hpp"
#include "streams/sources/transfer.hpp"

namespace deltaic {
namespace {

using httplib::Request;
using httplib::Response;

enum HttpStatus : std::uint16_t {
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kNotAllowed = 405,
  kUnavailable = 503
};

/// Transfers can take only a part of the connections, so that the other requests are always answered.
constexpr std::size_t kMostConnections = 256;
constexpr std::ptrdiff_t kMostTransfers = 64;
constexpr std::size_t kMostIdleReaders = 8;

constexpr const char* kPlainText = "text/plain; charset=utf-8";
constexpr const char* kJsonText = "application/json";

void refuse_request(Response& response, HttpStatus status, const std::string& reason) {
  response.status = status;
  response.set_content(reason + "\n", kPlainText);
}

/// Each request that is running has the store open for itself, so a long transfer holds up no other.
class ReaderPool {
 public:
  explicit ReaderPool(std::filesystem::path folder) : folder_(std::move(folder)) {}

  duckdb::DatabaseInstance& duckdb() const { return *duckdb_; }

  void read(const std::function<void(store::Transaction&)>& body) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_unique<streams::OtherStore>(folder_, *duckdb_));
    std::unique_ptr<streams::OtherStore> reader = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    reader->read(body);
    lock.lock();
    if (idle_.size() < kMostIdleReaders) idle_.push_back(std::move(reader));
  }

 private:
  std::filesystem::path folder_;
  duckdb::shared_ptr<duckdb::DatabaseInstance> duckdb_ = sql::start_instance();
  std::mutex mutex_;
  std::vector<std::unique_ptr<streams::OtherStore>> idle_;
};

}  // namespace

struct Server::Impl {
  using Answer = std::function<void(const Request&, Response&, store::Transaction&)>;

  Impl(const std::filesystem::path& folder, ServeOptions given)
      : options(server::with_token(std::move(given))), readers(std::filesystem::absolute(folder)) {}

  bool may_ask(const Request& request) const {
    return server::is_authorized(options, request.get_header_value("Authorization"),
                                 request.get_param_value("token")) ||
           ((request.path == "/health" || request.path == "/metrics") &&
            server::is_on_loopback(options, request.get_header_value("Host")));
  }

  /// A cookie would also go to the other ports of this machine, so the page's files get the token in their
  /// addresses.
  std::string index_page(const Request& request) const {
    return duckdb::StringUtil::Replace(std::string(page::kIndexHtml),
                                       "?token=", request.has_param("token") ? token_query() : "");
  }

  std::string token_query() const { return "?token=" + duckdb::StringUtil::URLEncode(options.token); }

  /// Whether it has answered the request with a refusal.
  bool turns_away(const Request& request, Response& response) const {
    if (request.get_header_value_count("Host") != 1 ||
        !server::is_allowed_host(options, request.get_header_value("Host"))) {
      refuse_request(response, kForbidden, "this server does not answer to that name; see --allow-host");
    } else if (!may_ask(request)) {
      response.set_header("WWW-Authenticate", "Basic realm=\"Deltaic\"");
      refuse_request(
          response, kUnauthorized,
          "the token is missing or wrong; use the address that deltaic serve printed, or its DELTAIC_TOKEN");
    } else if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      refuse_request(response, kNotAllowed, "this server only reads");
    } else {
      // A part of an answer that changes is of no use, and the library's ranges assume a known length.
      const_cast<Request&>(request).ranges.clear();
      return false;
    }
    return true;
  }

  void route(const std::string& path, Answer answer) {
    http.Get(path, [this, answer = std::move(answer)](const Request& request, Response& response) {
      try {
        readers.read([&](store::Transaction& transaction) { answer(request, response, transaction); });
      } catch (const QueryError& error) {
        refuse_request(response, kNotFound, error.what());
      } catch (const std::exception& error) {
        refuse_request(response, kUnavailable, error.what());
      }
    });
  }

  void route_transfer(const std::string& path, bool has_rows) {
    route(
        path, [this, has_rows](const Request& request, Response& response, store::Transaction& transaction) {
          const std::string table = request.get_param_value("table");
          const auto cursor = has_rows ? std::optional(request.get_param_value("cursor")) : std::nullopt;
          streams::shared_table(transaction, table);
          if (!free_transfers.try_acquire())
            return refuse_request(response, kUnavailable, "too many mirrors are reading; try again later");
          const std::shared_ptr<void> place(nullptr, [this](void*) { free_transfers.release(); });
          response.set_chunked_content_provider(
              "application/octet-stream", [this, table, cursor, place](std::size_t, httplib::DataSink& sink) {
                return transfer(table, cursor, sink);
              });
        });
  }

  /// If it fails, the mirror gets no end, and keeps nothing.
  bool transfer(const std::string& table, const std::optional<std::string>& cursor,
                httplib::DataSink& sink) try {
    readers.read([&](const store::Transaction& transaction) {
      streams::send_transfer(transaction, *streams::shared_table(transaction, table), cursor,
                             [&](std::string_view frame) {
                               if (is_stopping || !sink.write(frame.data(), frame.size()))
                                 throw Interrupted("the transfer was given up");
                             });
    });
    sink.done();
    return true;
  } catch (const std::exception&) {
    return false;
  }

  void add_routes() {
    const auto add_file = [&](const char* path, std::string_view text, const char* type) {
      http.Get(path, [=](const Request&, Response& response) {
        response.set_content(text.data(), text.size(), type);
      });
    };
    http.Get("/", [this](const Request& request, Response& response) {
      response.set_content(index_page(request), "text/html; charset=utf-8");
    });
    add_file("/page\\.css", page::kPageCss, "text/css; charset=utf-8");
    add_file("/page\\.js", page::kPageJs, "text/javascript; charset=utf-8");
    route("/health", [](const Request&, Response& response, store::Transaction& transaction) {
      const auto failing =
          std::ranges::count_if(server::survey(transaction), &server::ObjectStatus::is_failing);
      if (failing > 0) response.status = kUnavailable;
      response.set_content(failing > 0 ? std::to_string(failing) + " failing\n" : "ok\n", kPlainText);
    });
    route("/metrics", [](const Request&, Response& response, store::Transaction& transaction) {
      response.set_content(server::prometheus_metrics(transaction),
                           "text/plain; version=0.0.4; charset=utf-8");
    });
    route("/page/objects", [](const Request&, Response& response, store::Transaction& transaction) {
      response.set_content(server::overview_json(transaction), kJsonText);
    });
    route("/page/object",
          [this](const Request& request, Response& response, store::Transaction& transaction) {
            const std::string text = request.get_param_value("id");
            store::ObjectId id = 0;
            std::from_chars(text.data(), text.data() + text.size(), id);
            const auto details = server::details_json(readers.duckdb(), transaction, id);
            details ? response.set_content(*details, kJsonText)
                    : refuse_request(response, kNotFound, "there is no such object");
          });
    route_transfer("/schema", false);
    route_transfer("/changes", true);
  }

  ServeOptions options;
  ReaderPool readers;
  std::counting_semaphore<kMostTransfers> free_transfers{kMostTransfers};
  httplib::Server http;
  socket_t listener = INVALID_SOCKET;
  std::atomic<bool> is_running{false};
  std::atomic<bool> is_stopping{false};
};

Server::Server(const std::filesystem::path& folder, ServeOptions options)
    : impl_(std::make_unique<Impl>(folder, std::move(options))) {
  using Handled = httplib::Server::HandlerResponse;
  constexpr time_t kSecondsForASlowMirror = 60;
  impl_->readers.read([](store::Transaction&) {});
  httplib::Server& http = impl_->http;
  http.set_default_headers({{"Content-Security-Policy",
                             "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                             "img-src data:; frame-ancestors 'none'"},
                            {"X-Content-Type-Options", "nosniff"},
                            {"Cache-Control", "no-store"},
                            {"Referrer-Policy", "no-referrer"},
                            {"Cross-Origin-Resource-Policy", "same-origin"}});
  http.set_pre_routing_handler([this](const Request& request, Response& response) {
    return impl_->turns_away(request, response) ? Handled::Handled : Handled::Unhandled;
  });
  // The library would let a second server share the port.
  http.set_socket_options([this](socket_t socket) {
    impl_->listener = socket;
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  http.new_task_queue = [] { return new server::ConnectionThreads(kMostConnections); };
  // An idle connection would hold a thread, and the body of a refused request would be read as another.
  http.set_keep_alive_max_count(1);
  http.set_tcp_nodelay(true);
  http.set_write_timeout(kSecondsForASlowMirror);
  impl_->add_routes();

  int& port = impl_->options.port;
  const std::string wanted = address();
  errno = 0;
  if (port == 0 ? (port = http.bind_to_any_port(impl_->options.host)) < 0
                : !http.bind_to_port(impl_->options.host, port))
    throw InputError("cannot listen at " + wanted + ": " +
                     (errno != 0 ? std::strerror(errno) : "there is no such address"));
  // The library lets only five connections wait, and a client that is turned away loses a second.
  listen(impl_->listener, SOMAXCONN);
}

Server::~Server() = default;

std::string Server::address() const {
  const std::string& host = impl_->options.host;
  return "http://" + (host.find(':') != std::string::npos ? "[" + host + "]" : host) + ":" +
         std::to_string(impl_->options.port);
}

const std::string& Server::token() const { return impl_->options.token; }

std::string Server::address_with_token() const { return address() + '/' + impl_->token_query(); }

void Server::run() {
  impl_->is_running = true;
  const bool has_failed = !impl_->is_stopping && !impl_->http.listen_after_bind();
  impl_->is_running = false;
  if (has_failed && !impl_->is_stopping) throw InputError("cannot take connections at " + address());
}

void Server::stop() {
  if (impl_->is_stopping.exchange(true)) return;
  // The library ignores a stop that comes before it listens.
  while (impl_->is_running && !impl_->http.is_running()) std::this_thread::yield();
  impl_->http.stop();
}

}  // namespace deltaic
