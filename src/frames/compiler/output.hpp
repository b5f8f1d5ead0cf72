/// What a builder asks of its store.
#pragma once

#include "deltaic/builder.hpp"
#include "views/readers.hpp"
#include "database/connection.hpp"

namespace deltaic::engine {

/// Null if there is none.
store::ObjectPtr find_object(Session& session, const store::Name& name);

/// Binds a query that is to become a view. A volatile function in it is a `QueryError`, and no mistake harms
/// an open transaction.
QueryShape describe(Session& session, const std::string& query);

struct Output {
  store::Name name;
  std::string query;
  std::vector<std::string> key;
  /// All but the retention, which stays as it was unless `retention` sets it.
  store::Options options;
  Retention retention;
};

/// Defines the view unless it has this definition, and refreshes it. Returns whether its rows changed.
bool write_output(Session& session, const Output& output);

}  // namespace deltaic::engine
