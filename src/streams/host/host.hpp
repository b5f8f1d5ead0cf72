#pragma once

#include "connectors/contract/surroundings.hpp"
#include "views/views.hpp"

namespace deltaic::streams {

/// What sources and sinks work with. They stay open from one refresh to the next, and this stands for
/// whichever connection has the writer's turn.
class Host {
 public:
  using Body = std::function<void(store::Transaction&)>;
  struct Writer {
    sql::Session* session = nullptr;
    views::Views* views = nullptr;
    /// Runs a body as a transaction of its own.
    std::function<void(const Body&)> transact;
    connectors::Warn warn;
    std::function<void()> check_stop;
  };

  explicit Host(duckdb::DatabaseInstance& duckdb)
      : connection_(duckdb),
        surroundings_{*connection_.context, [this](const std::string& message) { warn(message); },
                      [this] {
                        if (writer_.check_stop) writer_.check_stop();
                      }} {}
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;

  /// An empty writer ends the service.
  void serve(Writer writer) {
    writer_ = std::move(writer);
    if (writer_.session != nullptr) sql::copy_settings(context(), *connection_.context);
  }

  sql::Session& session() const { return *writer_.session; }
  duckdb::ClientContext& context() const { return session().context(); }
  /// Whose context the connectors have.
  duckdb::Connection& connection() { return connection_; }
  views::Views& views() const { return *writer_.views; }
  connectors::Surroundings& surroundings() { return surroundings_; }
  void transact(const Body& body) const { writer_.transact(body); }
  void warn(const std::string& message) const {
    if (writer_.warn) writer_.warn(message);
  }

 private:
  Writer writer_;
  /// For what a connector keeps, such as a formatter.
  duckdb::Connection connection_;
  connectors::Surroundings surroundings_;
};

}  // namespace deltaic::streams
