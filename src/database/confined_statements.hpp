// The statements that a confined session may run (see sql/confinement.hpp).
#pragma once

#include "sql/statement.hpp"

namespace deltaic::database {

/// DuckDB's settings that hold for one connection, and show or change nothing else. In lower case.
const std::set<std::string>& own_settings();

/// Before it is parsed, as DuckDB runs some statements in its parser.
void refuse_outside_text(sql::Session& session, const std::string& script);
/// Also makes a `SET` hold for its connection alone.
void refuse_outside_statement(sql::Statement& statement);
/// After any statement, since one can reach a source or a sink in many ways, such as by `CASCADE`.
void refuse_changed_connectors(const store::Transaction& transaction, const store::Snapshot& before);

/// While it lives, the session works on what the store's definitions say, and may read their files.
class Unconfined {
 public:
  explicit Unconfined(sql::Session& session)
      : session_(session), was_(session.confinement.exchange(nullptr)) {}
  Unconfined(const Unconfined&) = delete;
  Unconfined& operator=(const Unconfined&) = delete;
  ~Unconfined() { session_.confinement = was_; }

 private:
  sql::Session& session_;
  const sql::Confinement* was_;
};

}  // namespace deltaic::database
