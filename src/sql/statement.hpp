// The statements that DuckDB does not have. They are recognized by their tokens, and any query inside is kept
// as it was written.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sql/prepared.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::sql {

/// One `name = value` of `WITH (...)`. The name is in lower case, and the value is a constant.
struct Option {
  std::string name;
  duckdb::Value value;
};

/// Also `CREATE CONTINUOUS TABLE` and `CREATE TEST`, as its kind says.
struct CreateMaterializedView {
  store::Name name;
  bool or_replace = false;
  bool if_not_exists = false;
  /// New names for the first columns of the query.
  std::vector<std::string> column_aliases;
  store::Kind kind = store::View{};
  std::string query;
  /// Columns whose values must tell its rows apart. Only the builder gives any.
  std::vector<std::string> key;
};

/// `CREATE SOURCE` or `CREATE SINK`, whose options have yet to be checked.
struct CreateConnector {
  store::Name name;
  bool or_replace = false;
  bool if_not_exists = false;
  /// Of a source, as in `CREATE TABLE` and with the brackets. Empty if they are to be inferred.
  std::string columns;
  /// What a sink reads. A source has none.
  std::optional<store::Name> input;
  std::string uri;
  std::vector<Option> options;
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

/// Of a kind of object that DuckDB does not have.
struct Drop {
  /// As `Kind::name` gives it.
  std::string kind;
  store::Name name;
  bool if_exists = false;
  bool cascade = false;
};

/// `ALTER` of a table, a view or a source, with `SET (...)` or `RESET (...)`, which gives NULL values.
struct SetOptions {
  store::Name name;
  std::vector<Option> options;
};

/// `ALTER SOURCE name FORGET 'glob'`.
struct ForgetFiles {
  store::Name source;
  std::string glob;
};

/// `CALL` of one of our procedures.
enum class Procedure : std::uint8_t { kCompact, kVerify };

/// `CALL advance_watermark(table, time)`.
struct AdvanceWatermark {
  store::Name table;
  duckdb::Value time;
};

/// `CALL reset_watermark(table)`.
struct ResetWatermark {
  store::Name table;
};

/// Any other statement.
using ForDuckDb = PreparedStatement;

using Statement =
    std::variant<ForDuckDb, CreateMaterializedView, Refresh, ExplainIncremental, Sync, CreateConnector, Drop,
                 SetOptions, ForgetFiles, Procedure, AdvanceWatermark, ResetWatermark>;

/// Outside quotes, a byte-order mark and other Unicode spaces become plain ones, as in DuckDB's parser.
std::string with_plain_spaces(const std::string& text);

/// Each statement's own text, without its semicolon or the comments around it.
std::vector<std::string> split_script(const std::string& text);

/// A syntax error anywhere is a `QueryError`.
std::vector<Statement> parse_script(duckdb::Connection& connection, const std::string& text);

/// Reads a name that was given as text: `a.b` is `b` in schema `a`, and double quotes work as in SQL.
store::Name parse_name(const std::string& text);

}  // namespace deltaic::sql
