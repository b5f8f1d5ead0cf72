#pragma once

#include "sql/prepared.hpp"

namespace deltaic::sql {

/// What a statement takes and gives, as far as that can be told without running it.
struct Signature {
  /// Of `$1`, `$2` and so on. One that is not known is `INVALID`.
  Types parameters;
  /// Empty unless it gives rows.
  std::vector<std::string> names;
  Types types;
};

/// Finds the types of the parameters that `given` leaves open, much as PostgreSQL does: from where each
/// stands, or else from the other side of its operator, or else the first of a few that fits. Call it inside
/// a statement. A mistake is thrown as our class, and leaves DuckDB's transaction valid.
Signature signature_of(duckdb::ClientContext& context, const PreparedStatement& statement, Types given);

}  // namespace deltaic::sql
