// The statements that DuckDB does not have. They are recognized by their tokens, and any query inside is kept
// as it was written.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "store/object.hpp"

namespace deltaic::sql {

/// One `name = value` of `WITH (...)`. The name is in lower case, and the value is a constant.
struct Option {
  std::string name;
  duckdb::Value value;
};

struct CreateMaterializedView {
  store::Name name;
  bool or_replace = false;
  bool if_not_exists = false;
  /// New names for the first columns of the query.
  std::vector<std::string> column_aliases;
  store::Options options;
  std::string query;
};

struct Refresh {
  std::optional<store::Name> view;
  bool full = false;
};

struct ExplainIncremental {
  /// A query, or else the name of a view.
  std::variant<std::string, store::Name> subject;
};

struct Sync {
  store::Name table;
  std::string query;
};

struct DropMaterializedView {
  store::Name name;
  bool if_exists = false;
  bool cascade = false;
};

/// `ALTER TABLE`, `VIEW` or `MATERIALIZED VIEW`, with `SET (...)` or `RESET (...)`, which gives NULL values.
struct SetOptions {
  store::Name name;
  std::vector<Option> options;
};

/// `CALL` of one of our procedures.
enum class Procedure : std::uint8_t { kCompact, kVerify };

/// Any other statement.
struct ForDuckDb {
  std::string text;
};

using Statement = std::variant<ForDuckDb, CreateMaterializedView, Refresh, ExplainIncremental, Sync,
                               DropMaterializedView, SetOptions, Procedure>;

/// Splits a script at its semicolons. A mistake in one of our own statements is a `QueryError`.
std::vector<Statement> parse_script(const std::string& text);

/// Reads `t`, `s.t` or `"a b".t`.
store::Name parse_name(const std::string& text);

}  // namespace deltaic::sql
