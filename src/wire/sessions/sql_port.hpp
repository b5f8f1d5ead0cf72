#pragma once

#include <functional>
#include <memory>

#include "database/database.hpp"
#include "deltaic/server.hpp"

namespace deltaic::wire {

/// Takes PostgreSQL's clients, and gives each a thread and a connection of the database.
class SqlPort {
 public:
  using Finder = std::function<std::shared_ptr<database::Database>()>;

  /// The options must have a token, and outlive it. `find_database` is asked at each login, from any thread.
  SqlPort(const ServeOptions& options, Finder find_database);
  ~SqlPort();

  int number() const;
  /// Until `stop`. It then ends each session, whose open transaction is rolled back.
  void run();
  /// Safe from any thread.
  void stop();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic::wire
