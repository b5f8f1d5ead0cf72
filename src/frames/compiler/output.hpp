/// What a builder asks of its store.
#pragma once

#include "database/connection.hpp"
#include "deltaic/builder.hpp"
#include "views/readers.hpp"

namespace deltaic::frames {

/// Null if there is none.
store::ObjectPtr find_object(database::Connection& connection, const store::Name& name);

/// Binds a query that is to become a view. A volatile function in it is a `QueryError`, and no mistake harms
/// an open transaction.
views::QueryShape describe(database::Connection& connection, const std::string& query);

struct Output {
  store::Name name;
  std::string query;
  std::vector<std::string> key;
  /// A view that exists keeps its retention, unless `retention` sets it.
  store::Kind kind = store::View{};
  Retention retention;
};

/// Defines the view unless it has this definition, and refreshes it. Returns whether its rows changed.
bool write_output(database::Connection& connection, const Output& output);

}  // namespace deltaic::frames
