#include "connectors/postgres/pg_progress.hpp"

namespace deltaic::connectors {
namespace {

/// A process id is used again.
constexpr const char* kSessionName = "pid || ' ' || backend_start";

}  // namespace

PgTableName::PgTableName(PgConnection& connection, const std::string& given) {
  const PgRows name = connection.run(
      "SELECT coalesce((SELECT relnamespace::regnamespace::text FROM pg_class WHERE oid = to_regclass($1)), "
      "quote_ident(coalesce(parts[cardinality(parts) - 1], current_schema()))), "
      "quote_ident(parts[cardinality(parts)]) "
      "FROM parse_ident($1) AS parts",
      {given});
  schema = name.text(0, 0);
  if (schema.empty()) throw InputError(connection.uri() + " has no schema to put " + given + " in; name one");
  whole = schema + "." + name.text(0, 1);
}

PgProgress::PgProgress(PgConnection& connection, const PgTableName& table)
    : connection_(connection), table_(table.whole), progress_(table.schema + ".deltaic_progress") {
  const PgRows found =
      connection.run(std::string("SELECT ") + kSessionName +
                         ", to_regclass($1) IS NULL FROM pg_stat_activity WHERE pid = pg_backend_pid()",
                     {progress_});
  writer_ = found.text(0, 0);
  if (!found.flag(0, 1)) return;
  connection.run(
      "SELECT pg_advisory_xact_lock(hashtext('deltaic_progress')); CREATE TABLE IF NOT EXISTS " + progress_ +
      " (name text PRIMARY KEY, writer text, relation regclass, sink text, number bigint, token text, "
      "rows bigint, is_made boolean, columns text[], index text)");
}

PgProgress::Entry PgProgress::read() {
  const PgRows row = connection_.run(
      "SELECT relation = to_regclass(name), sink, number, token, rows, is_made, array_to_string(columns, "
      "chr(1)), index FROM " +
          progress_ + " WHERE name = $1",
      {table_});
  if (row.size() == 0 || !row.flag(0, 0)) return {};
  return {true,
          row.text(0, 1),
          row.number(0, 2),
          row.text(0, 3),
          row.number(0, 4),
          row.flag(0, 5),
          duckdb::StringUtil::Split(row.text(0, 6), '\x01'),
          row.text(0, 7)};
}

void PgProgress::take_over() {
  // One that hangs in the middle of a delivery would hold the row for ever.
  connection_.run(
      "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE state <> 'idle' AND usename = "
      "current_user AND " +
          std::string(kSessionName) + " = (SELECT writer FROM " + progress_ + " WHERE name = $1)",
      {table_});
  connection_.run("INSERT INTO " + progress_ +
                      " (name, writer) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET writer = $2",
                  {table_, writer_});
}

bool PgProgress::hold() {
  return connection_
             .run_prepared("SELECT FROM " + progress_ + " WHERE name = $1 AND writer = $2 FOR UPDATE",
                           {table_, writer_})
             .size() > 0;
}

void PgProgress::write(const Entry& entry) {
  connection_.run_prepared(
      "UPDATE " + progress_ +
          " SET relation = to_regclass(name), sink = $2, number = $3, token = $4, rows = $5, is_made = $6, "
          "columns = $7, index = $8 WHERE name = $1",
      {table_, entry.sink, std::to_string(entry.number), entry.token, std::to_string(entry.rows),
       entry.is_made ? "t" : "f", pg_array(entry.columns), entry.index});
}

}  // namespace deltaic::connectors
