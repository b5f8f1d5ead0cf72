#pragma once

#include "wire/sessions/cursor.hpp"
#include "wire/sessions/statements.hpp"
#include "wire/sessions/transactions.hpp"

namespace deltaic::wire {

/// A statement with the values of its parameters. Once it has run, it has the rows that are still to be sent.
struct Portal {
  std::shared_ptr<Prepared> statement;
  sql::Parameters parameters;
  Formats formats;
  /// Whether it is to outlast its transaction, and whether it has.
  bool is_held = false;
  bool has_outlasted = false;

  bool has_run = false;
  /// How many savepoints had been made when it ran.
  std::uint64_t savepoints_before = UINT64_MAX;
  std::string tag;
  /// A `FETCH` shares that of its cursor.
  std::shared_ptr<Cursor> cursor;
  std::uint64_t rows_left = UINT64_MAX;
};

/// Runs one client's commands, and has what they can name.
class Executor {
 public:
  explicit Executor(Client& client);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// One that `is_last` is followed by no other before a sync.
  void run(Portal& portal, bool is_last);
  /// Without running it.
  Fields describe(Prepared& statement);

  /// These throw a `Refusal` if there is none.
  const std::shared_ptr<Portal>& portal(std::string_view name);
  const std::shared_ptr<Prepared>& prepared(std::string_view name);

  Statements statements;
  Transactions transactions;
  std::map<std::string, std::shared_ptr<Prepared>, std::less<>> prepared_statements;
  std::map<std::string, std::shared_ptr<Portal>, std::less<>> portals;

 private:
  class Run;

  /// A query that is still being computed has the connection to itself.
  void free_connection();
  void end_portals(bool commits);

  Client& client_;
  std::weak_ptr<Cursor> streaming_;
};

}  // namespace deltaic::wire
