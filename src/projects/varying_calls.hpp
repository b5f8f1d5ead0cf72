#pragma once

#include <string_view>

#include <duckdb/main/client_context.hpp>
#include "sql/session.hpp"

namespace deltaic::projects {

/// From its construction on, notes whether a statement on `context` reads the clock, or calls a function such
/// as `random()`.
class VaryingCalls {
 public:
  explicit VaryingCalls(sql::Session& session);

  bool any() const;

 private:
  struct Seen;
  duckdb::shared_ptr<Seen> seen_;
  sql::Session::Watching watching_;
};

}  // namespace deltaic::projects
