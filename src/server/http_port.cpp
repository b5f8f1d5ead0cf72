#include "server/http_port.hpp"

#include <httplib.h>

#include <charconv>
#include <semaphore>

#include "base/hash.hpp"
#include "deltaic/subscription.hpp"
#include "page_files.hpp"
#include "server/access.hpp"
#include "server/connection_threads.hpp"
#include "server/event_stream.hpp"
#include "server/page_data.hpp"
#include "server/prometheus.hpp"
#include "streams/sources/transfer.hpp"

namespace deltaic::server {
namespace {

using httplib::Request;
using httplib::Response;

enum HttpStatus : std::uint16_t {
  kBadRequest = 400,
  kUnauthorized = 401,
  kForbidden = 403,
  kNotFound = 404,
  kNotAllowed = 405,
  kGone = 410,
  kUnavailable = 503
};

/// Transfers and streams of events can take only a part of the connections, so that the other requests are
/// always answered.
constexpr std::size_t kMostConnections = 512;
constexpr std::ptrdiff_t kMostTransfers = 64;
constexpr std::ptrdiff_t kMostStreams = 256;

constexpr const char* kPlainText = "text/plain; charset=utf-8";
constexpr const char* kJsonText = "application/json";

void refuse_request(Response& response, HttpStatus status, const std::string& reason) {
  response.status = status;
  response.set_content(reason + "\n", kPlainText);
}

std::optional<std::uint64_t> number_from(const std::string& text, const char* what) {
  std::uint64_t number = 0;
  if (text.empty()) return std::nullopt;
  if (const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
      error != std::errc() || *end != 0)
    throw InputError(std::string(what) + " must be a whole number, and not " + text);
  return number;
}

std::unique_ptr<httplib::Server> make_listener(const ServeOptions& options) {
  if (options.tls_certificate.empty()) return std::make_unique<httplib::Server>();
  auto listener =
      std::make_unique<httplib::SSLServer>(options.tls_certificate.c_str(), options.tls_key.c_str());
  if (!listener->is_valid())
    throw InputError("cannot use the certificate " + options.tls_certificate.string() + " with the key " +
                     options.tls_key.string());
  SSL_CTX_set_min_proto_version(listener->ssl_context(), TLS1_2_VERSION);
  return listener;
}

/// The page's scripts are one module, since an `import` could not bring the token.
const std::string& page_script() {
  static const std::string kScript =
      std::string(files::kDagreJs.substr(0, files::kDagreJs.rfind("//# sourceMappingURL")))
          .append(files::kDrawingJs)
          .append(files::kGraphJs)
          .append(files::kDetailsJs)
          .append(files::kPageJs);
  return kScript;
}

}  // namespace

struct HttpPort::Impl {
  using Answer = std::function<void(const Request&, Response&)>;
  using Reading = std::function<std::string(const Request&, database::Connection&, store::Transaction&)>;

  bool may_ask(const Request& request) const {
    return is_authorized(options, request.get_header_value("Authorization"),
                         request.get_param_value("token")) ||
           ((request.path == "/health" || request.path == "/metrics") &&
            is_on_loopback(options, request.get_header_value("Host")));
  }

  /// A cookie would also go to the other ports of this machine, so the page's files get the token in their
  /// addresses.
  std::string index_page(const Request& request) const {
    return duckdb::StringUtil::Replace(
        std::string(files::kIndexHtml), "?token=",
        request.has_param("token")
            ? "?token=" + duckdb::StringUtil::URLEncode(request.get_param_value("token"))
            : "");
  }

  /// Whether it has answered the request with a refusal.
  bool turns_away(const Request& request, Response& response) const {
    if (request.get_header_value_count("Host") != 1 ||
        !is_allowed_host(options, request.get_header_value("Host"))) {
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
    http->Get(path, [this, answer = std::move(answer)](const Request& request, Response& response) {
      try {
        answer(request, response);
      } catch (const QueryError& error) {
        refuse_request(response, kNotFound, error.what());
      } catch (const InputError& error) {
        refuse_request(response, kBadRequest, error.what());
      } catch (const ResumeError& error) {
        refuse_request(response, kGone, error.what());
      } catch (const std::exception& error) {
        refuse_request(response, kUnavailable, error.what());
      }
    });
  }

  void route_read(const std::string& path, const char* type, const Reading& text_of) {
    route(path, [=, this](const Request& request, Response& response) {
      store.read([&](database::Connection& connection, store::Transaction& transaction) {
        response.set_content(text_of(request, connection, transaction), type);
      });
    });
  }

  /// Takes one of `places` for an answer that is written bit by bit. If that fails, the client gets no end.
  static void stream(Response& response, const char* type, std::counting_semaphore<>& places,
                     const char* takers, std::function<void(httplib::DataSink&)> write) {
    if (!places.try_acquire())
      throw Error(std::string("too many ") + takers + " are reading; try again later");
    const std::shared_ptr<void> place(nullptr, [&places](void*) { places.release(); });
    response.set_chunked_content_provider(
        type, [write = std::move(write), place](std::size_t, httplib::DataSink& sink) {
          try {
            write(sink);
            sink.done();
            return true;
          } catch (const std::exception&) {
            return false;
          }
        });
  }

  void stream_events(const Request& request, Response& response,
                     const std::function<void(EventStream&)>& send) {
    // The library would compress them, and so hold each back.
    const_cast<Request&>(request).headers.erase("Accept-Encoding");
    stream(response, "text/event-stream", free_streams, "subscribers", [=, this](httplib::DataSink& sink) {
      EventStream events([&](std::string_view bytes) { return sink.write(bytes.data(), bytes.size()); },
                         stopping);
      send(events);
    });
  }

  void subscribe(const Request& request, Response& response) {
    const std::string id = request.get_header_value("Last-Event-ID");
    const std::size_t end_of_version = std::min(id.find('.'), id.size());
    const auto last = number_from(id.substr(0, end_of_version), "Last-Event-ID");
    const auto since = last ? last : number_from(request.get_param_value("since"), "since");
    const std::uint64_t most_rows =
        number_from(request.get_param_value("sample"), "sample").value_or(UINT64_MAX);
    const auto database = store.database();
    const auto feed = std::make_shared<subscriptions::Feed>(
        database, sql::parse_name(request.get_param_value("table")), since);
    // A browser comes back by itself, also to a store that was made again or restored.
    const std::string id_ending = "." + std::to_string(hash32(database->storage().catalog()->identity()));
    if (end_of_version < id.size() && id.substr(end_of_version) != id_ending)
      throw ResumeError("that event is of another store; forget its rows, and subscribe from the start");
    stream_events(request, response, [=](EventStream& events) {
      events.send_changes(*feed, database->duckdb(), most_rows, id_ending);
    });
  }

  void route_transfer(const std::string& path, bool has_rows) {
    route(path, [this, has_rows](const Request& request, Response& response) {
      const std::string table = request.get_param_value("table");
      const auto cursor = has_rows ? std::optional(request.get_param_value("cursor")) : std::nullopt;
      store.read([&](auto& /*connection*/, const store::Transaction& transaction) {
        streams::shared_table(transaction, table);
      });
      stream(response, "application/octet-stream", free_transfers, "mirrors",
             [=, this](httplib::DataSink& sink) {
               const auto send = [&](std::string_view frame) {
                 if (is_stopping || !sink.write(frame.data(), frame.size()))
                   throw Interrupted("the transfer was given up");
               };
               store.read([&](auto& /*connection*/, const store::Transaction& transaction) {
                 streams::send_transfer(transaction, *streams::shared_table(transaction, table), cursor,
                                        send);
               });
             });
    });
  }

  void add_routes() {
    const auto add_file = [&](const char* path, std::string_view text, const char* type) {
      http->Get(path, [=](const Request&, Response& response) {
        response.set_content(text.data(), text.size(), type);
      });
    };
    http->Get("/", [this](const Request& request, Response& response) {
      response.set_content(index_page(request), "text/html; charset=utf-8");
    });
    add_file("/page\\.css", files::kPageCss, "text/css; charset=utf-8");
    add_file("/page\\.js", page_script(), "text/javascript; charset=utf-8");
    route("/health", [this](const Request&, Response& response) {
      store.read([&](auto& /*connection*/, const store::Transaction& transaction) {
        const auto failing = std::ranges::count_if(survey(transaction), &ObjectStatus::is_failing);
        if (failing > 0) response.status = kUnavailable;
        response.set_content(failing > 0 ? std::to_string(failing) + " failing\n" : "ok\n", kPlainText);
      });
    });
    route_read("/metrics", "text/plain; version=0.0.4; charset=utf-8",
               [](auto& /*request*/, auto& /*connection*/, auto& transaction) {
                 return prometheus_metrics(transaction);
               });
    route_read("/page/definition", kJsonText,
               [](const Request& request, auto& connection, auto& transaction) {
                 return definition_json(connection, transaction, request.get_param_value("key"));
               });
    route_read("/page/activity", kJsonText,
               [](const Request& request, auto& /*connection*/, auto& transaction) {
                 return activity_json(transaction, request.get_param_value("key"));
               });
    route("/page/objects", [this](const Request& request, Response& response) {
      store.database();
      stream_events(request, response, [this](EventStream& events) { events.send_overviews(store); });
    });
    route("/subscribe", std::bind_front(&Impl::subscribe, this));
    route_transfer("/schema", false);
    route_transfer("/changes", true);
  }

  const ServeOptions& options;
  ServedStore& store;
  std::counting_semaphore<> free_transfers{kMostTransfers};
  std::counting_semaphore<> free_streams{kMostStreams};
  subscriptions::Bell stopping;
  std::unique_ptr<httplib::Server> http = make_listener(options);
  int port = options.port;
  socket_t listener = INVALID_SOCKET;
  std::atomic<bool> is_running{false};
  std::atomic<bool> is_stopping{false};
};

HttpPort::HttpPort(const ServeOptions& options, ServedStore& store)
    : impl_(std::make_unique<Impl>(options, store)) {
  using Handled = httplib::Server::HandlerResponse;
  constexpr time_t kSecondsForASlowMirror = 60;
  httplib::Server& http = *impl_->http;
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
  http.new_task_queue = [] { return new ConnectionThreads(kMostConnections); };
  // An idle connection would hold a thread, and the body of a refused request would be read as another.
  http.set_keep_alive_max_count(1);
  http.set_tcp_nodelay(true);
  http.set_write_timeout(kSecondsForASlowMirror);
  impl_->add_routes();

  int& port = impl_->port;
  errno = 0;
  if (port == 0 ? (port = http.bind_to_any_port(options.host)) < 0 : !http.bind_to_port(options.host, port))
    throw InputError("cannot listen at " + options.host + " port " + std::to_string(options.port) + ": " +
                     (errno != 0 ? std::strerror(errno) : "there is no such address"));
  // The library lets only five connections wait, and a client that is turned away loses a second.
  listen(impl_->listener, SOMAXCONN);
}

HttpPort::~HttpPort() = default;

int HttpPort::number() const { return impl_->port; }

void HttpPort::run() {
  impl_->is_running = true;
  const bool has_failed = !impl_->is_stopping && !impl_->http->listen_after_bind();
  impl_->is_running = false;
  if (has_failed && !impl_->is_stopping)
    throw InputError("cannot take connections at port " + std::to_string(number()));
}

void HttpPort::stop() {
  if (impl_->is_stopping.exchange(true)) return;
  impl_->stopping.ring();
  // The library ignores a stop that comes before it listens.
  while (impl_->is_running && !impl_->http->is_running()) std::this_thread::yield();
  impl_->http->stop();
}

}  // namespace deltaic::server
