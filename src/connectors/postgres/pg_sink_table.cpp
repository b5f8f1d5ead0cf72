#include "connectors/postgres/pg_sink_table.hpp"

#include "base/hash.hpp"
#include "connectors/postgres/pg_copy_text.hpp"
#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

const std::string kStage = "pg_temp.deltaic_stage";

/// PostgreSQL cuts a name off between two characters.
std::string as_postgres_name(std::string name) {
  constexpr std::size_t kLongestName = 63;
  std::size_t end = std::min(name.size(), kLongestName);
  while (end < name.size() && (name[end] & 0xC0) == 0x80) --end;
  return name.erase(end);
}

std::vector<std::string> picked(const std::vector<std::string>& all,
                                const std::vector<std::size_t>& numbers) {
  std::vector<std::string> some;
  for (const std::size_t number : numbers) some.push_back(all[number]);
  return some;
}

std::vector<std::string> prefixed(const std::string& prefix, std::vector<std::string> names) {
  for (std::string& name : names) name.insert(0, prefix);
  return names;
}

/// For a statement that shuts out the table's readers. They also queue behind it while it waits for a long
/// transaction, so it waits only a little at a time.
void run_between_readers(PgConnection& connection, const std::string& sql) {
  for (int milliseconds = 100;; milliseconds += 50) {
    try {
      connection.run("SAVEPOINT turn; SET LOCAL lock_timeout = " + std::to_string(milliseconds) + "; " + sql +
                     "; SET LOCAL lock_timeout = DEFAULT; RELEASE turn");
      return;
    } catch (const PgError& error) {
      if (error.state != PgError::kLocked) throw;
      connection.run("ROLLBACK TO turn; RELEASE turn; SELECT pg_sleep(" + std::to_string(milliseconds) +
                     " / 250.0)");
    }
  }
}

}  // namespace

PgSinkTable::PgSinkTable(PgConnection& connection, PgTableName name, const Output::Columns& columns,
                         PgProgress::Entry& entry)
    : connection_(connection), name_(std::move(name)), key_(columns.key) {
  const PgRows described = connection.run(
      "SELECT attname, format_type(atttypid, atttypmod) FROM pg_class c LEFT JOIN pg_attribute ON attrelid = "
      "c.oid "
      "AND attnum > 0 AND NOT attisdropped WHERE c.oid = to_regclass($1)",
      {name_.whole});
  std::map<std::string, std::string> found;
  for (std::size_t row = 0; row < described.size(); ++row)
    found[described.text(row, 0)] = described.text(row, 1);
  // Without a key, the last column is the weight.
  for (std::size_t i = 0; i < columns.names.size() - (key_.empty() ? 1 : 0); ++i) {
    std::string& own = names_.emplace_back(as_postgres_name(columns.names[i]));
    const auto alike = std::ranges::find_if(
        found, [&](const auto& column) { return duckdb::StringUtil::CIEquals(column.first, own); });
    if (!found.contains(own) && alike != found.end()) own = alike->first;
    const std::optional<std::string> type = postgres_type_for(columns.types[i]);
    if (!type)
      throw InputError(own + " has nanoseconds, which PostgreSQL would round; cast it to another type");
    const bool stays = !entry.is_made && found.contains(own) && holds_exactly(found[own], *type);
    types_.push_back(stays ? found[own] : *type);
    columns_.push_back(sql_identifier(own));
    staged_.push_back("c" + std::to_string(i));
    const bool has_hash = !types_[i].starts_with("bit") && types_[i] != "json" && types_[i] != "json[]";
    if (has_hash && (columns.unique.empty() || std::ranges::count(columns.unique, i) > 0))
      hashed_.push_back(i);
  }
  if (!columns.is_whole && std::ranges::mismatch(entry.columns, names_).in1 != entry.columns.end())
    throw NeedsAllRows("the columns of its input are no longer those of " + name_.whole, false);
  if (!entry.index.empty() && entry.index != index_name())
    run_between_readers(connection,
                        "DROP INDEX IF EXISTS " + name_.schema + "." + std::exchange(entry.index, {}));
  if (found.empty()) {
    create();
    entry.is_made = true;
  } else {
    alter(found, columns.is_whole, entry);
  }
  entry.columns = names_;
}

void PgSinkTable::create() {
  std::vector<std::string> columns;
  for (std::size_t i = 0; i < names_.size(); ++i) columns.push_back(columns_[i] + " " + types_[i]);
  // A publication of all tables would otherwise make each delete fail.
  connection_.run("CREATE TABLE " + name_.whole + " (" + pg_list(columns) + "); ALTER TABLE " + name_.whole +
                  " REPLICA IDENTITY FULL");
}

void PgSinkTable::alter(const std::map<std::string, std::string>& found, bool is_whole,
                        const PgProgress::Entry& entry) {
  std::vector<std::string> changes;
  for (const std::string& former : entry.columns) {
    if (entry.is_made && found.contains(former) && std::ranges::count(names_, former) == 0)
      changes.push_back("DROP COLUMN " + sql_identifier(former));
  }
  for (std::size_t i = 0; i < names_.size(); ++i) {
    const auto column = found.find(names_[i]);
    if (column == found.end()) {
      const bool was_written = std::ranges::count(entry.columns, names_[i]) > 0;
      if (was_written && !is_whole)
        throw NeedsAllRows(name_.whole + " has lost its column " + names_[i], false);
      changes.push_back("ADD COLUMN " + columns_[i] + " " + types_[i]);
    } else if (column->second != types_[i]) {
      const std::string change = "ALTER COLUMN " + columns_[i] + " TYPE " + types_[i];
      if (!entry.is_made) {
        throw InputError("the column " + names_[i] + " of " + name_.whole + " is " + column->second +
                         ", which could change its values; run ALTER TABLE " + name_.whole + " " + change);
      }
      changes.push_back(change + " USING " + (is_whole ? "NULL" : columns_[i] + "::" + types_[i]));
    }
  }
  if (!changes.empty())
    run_between_readers(connection_, "ALTER TABLE " + name_.whole + " " + pg_list(changes));
}

/// An index on the columns themselves could not find NULL as quickly, nor hold a long text.
std::string PgSinkTable::hash_of(const std::vector<std::string>& columns) const {
  std::string hash = "0";
  for (const std::size_t i : hashed_)
    hash += " # hash_array_extended(ARRAY[" + columns[i] + "], " + std::to_string(i) + ")";
  return "(" + hash + ")";
}

std::string PgSinkTable::index_name() const {
  const std::string on = key_.empty() ? hash_of(columns_) : pg_list(picked(columns_, key_));
  return duckdb::StringUtil::Format("deltaic_%016llx", hash64(name_.whole + on));
}

void PgSinkTable::ensure_index(PgProgress::Entry& entry) {
  if (std::exchange(has_index_, true)) return;
  const PgRows known = connection_.run(
      "SELECT FROM pg_index WHERE indrelid = to_regclass($1) AND indisvalid AND (indexrelid = "
      "to_regclass($2) OR "
      "indisunique AND indpred IS NULL AND indexprs IS NULL AND ARRAY(SELECT attname::text FROM pg_attribute "
      "WHERE attrelid = indrelid AND attnum = ANY (indkey)) <@ $3::text[])",
      {name_.whole, name_.schema + "." + index_name(), pg_array(picked(names_, key_))});
  if (known.size() > 0) return;
  entry.index = index_name();
  // A table that was renamed may still have that name.
  connection_.run("DROP INDEX IF EXISTS " + name_.schema + "." + entry.index + "; CREATE " +
                  (key_.empty() ? "" : "UNIQUE ") + "INDEX " + entry.index + " ON " + name_.whole + " (" +
                  (key_.empty() ? hash_of(columns_) : pg_list(picked(columns_, key_))) + ")");
}

void PgSinkTable::copy_to_table() {
  connection_.run("COPY " + name_.whole + " (" + pg_list(columns_) + ") FROM STDIN");
}

void PgSinkTable::copy_to_stage() {
  if (!std::exchange(has_stage_, true)) {
    connection_.run("DROP TABLE IF EXISTS " + kStage + "; CREATE TEMPORARY TABLE " + kStage + " (" +
                    pg_list(staged_) + ", number) ON COMMIT DELETE ROWS AS SELECT " + pg_list(columns_) +
                    ", 0::bigint FROM " + name_.whole + " WITH NO DATA");
  }
  connection_.run("COPY " + kStage + " FROM STDIN");
}

/// Their text tells rows apart where `=` does not, as for 0 and -0, or does not exist.
std::int64_t PgSinkTable::retract_staged(PgProgress::Entry& entry) {
  ensure_index(entry);
  const std::vector<std::string> kept = prefixed("kept.", columns_);
  return static_cast<std::int64_t>(
      connection_
          .run("DELETE FROM " + name_.whole + " AS t USING (SELECT " + hash_of(staged_) + " AS hash, ROW(" +
               pg_list(staged_) + ")::text AS spelled, sum(number)::bigint AS copies FROM " + kStage +
               " GROUP BY hash, spelled) AS gone, LATERAL (SELECT tableoid AS part, ctid AS place FROM " +
               name_.whole + " AS kept WHERE " + hash_of(kept) + " = gone.hash AND ROW(" + pg_list(kept) +
               ")::text = gone.spelled LIMIT gone.copies) AS found WHERE t.tableoid = found.part AND t.ctid "
               "= found.place")
          .affected());
}

std::int64_t PgSinkTable::upsert_staged(PgProgress::Entry& entry) {
  const std::string key = pg_list(picked(staged_, key_));
  const std::string last = " (SELECT DISTINCT ON (" + key + ") * FROM " + kStage + " ORDER BY " + key +
                           ", abs(number) DESC) AS s WHERE ";
  const std::string matches = "(" + pg_list(prefixed("t.", picked(columns_, key_))) + ") = (" +
                              pg_list(prefixed("s.", picked(staged_, key_))) + ")";
  const std::string insert = "INSERT INTO " + name_.whole + " (" + pg_list(columns_) + ") SELECT " +
                             pg_list(staged_) + " FROM" + last + "s.number > 0";
  const auto count = [&](const std::string& sql) {
    return static_cast<std::int64_t>(connection_.run(sql).affected());
  };
  if (entry.rows == 0) {
    const std::int64_t inserted = count(insert);
    ensure_index(entry);
    return inserted;
  }
  ensure_index(entry);
  const std::int64_t deleted =
      count("DELETE FROM " + name_.whole + " AS t USING" + last + "s.number < 0 AND " + matches);
  count("UPDATE " + name_.whole + " AS t SET (" + pg_list(columns_) + ") = ROW(" +
        pg_list(prefixed("s.", staged_)) + ") FROM" + last + "s.number > 0 AND " + matches);
  return count(insert + " AND NOT EXISTS (SELECT FROM " + name_.whole + " AS t WHERE " + matches + ")") -
         deleted;
}

}  // namespace deltaic::connectors
