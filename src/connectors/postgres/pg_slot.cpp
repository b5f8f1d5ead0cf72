#include "connectors/postgres/pg_slot.hpp"

#include "connectors/postgres/pg_stream.hpp"

namespace deltaic::connectors {
namespace {

/// PostgreSQL refuses to update a published table that has no replica identity. So the command that takes a
/// table's away also takes it out of the publication. Whatever goes wrong here, that command succeeds.
constexpr const char* kGuardStatements = R"sql(
  CREATE SCHEMA {name};
  CREATE FUNCTION {name}.guard() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
  SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
  DECLARE keyless regclass;
  BEGIN
    IF tg_tag <> 'ALTER TABLE' AND tg_tag NOT LIKE 'DROP %' THEN RETURN; END IF;
    FOR keyless IN
      SELECT prrelid FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid JOIN pg_class c ON c.oid = prrelid
      WHERE pubname = '{name}' AND relreplident <> 'f' AND NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
          AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'd' THEN indisprimary END)
    LOOP
      EXECUTE format('ALTER PUBLICATION {name} DROP TABLE ONLY %s', keyless);
    END LOOP;
  EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'a table without a replica identity stays in the publication {name}: %', SQLERRM;
  END $$;
  CREATE EVENT TRIGGER {name} ON ddl_command_end EXECUTE FUNCTION {name}.guard();
  ALTER EVENT TRIGGER {name} ENABLE ALWAYS)sql";

PgRows run_needing_slot(PgConnection& connection, const std::string& sql,
                        const PgConnection::Parameters& parameters) try {
  return connection.run(sql, parameters);
} catch (const PgError& error) {
  if (error.state != PgError::kOverLimit) throw;
  throw InputError(std::string(error.what()) + "; a snapshot needs one slot beside that of the sources");
}

}  // namespace

bool has_publication(PgConnection& connection, const std::string& name) {
  const PgRows found = connection.run(
      "SELECT FROM pg_publication WHERE pubname = $1 AND pubinsert AND pubupdate AND pubdelete AND "
      "pubtruncate "
      "AND NOT pubviaroot",
      {name});
  return found.size() > 0;
}

void create_publication(PgConnection& connection, const std::string& name) {
  drop_publication(connection, name);
  try {
    connection.run(duckdb::StringUtil::Replace(kGuardStatements, "{name}", name));
  } catch (const PgError& error) {
    // Event triggers are for superusers, and the language may have been removed.
    if (error.state != PgError::kNoRight && error.state != PgError::kNoObject) throw;
  }
  connection.run("CREATE PUBLICATION " + name);
}

/// Partitions are published one by one. Otherwise a new one without a key could not be updated.
bool publish(PgConnection& connection, const std::string& name, const std::vector<PgTable>& tables) {
  std::set<std::string> added;
  for (const PgTable& table : tables) {
    for (const PgTable::Leaf& leaf : table.leaves) {
      if (!leaf.is_published && added.insert(leaf.name).second)
        connection.run("ALTER PUBLICATION " + name + " ADD TABLE ONLY " + leaf.name);
    }
  }
  return !added.empty();
}

void unpublish_others(PgConnection& connection, const std::string& name, const std::vector<PgTable>& tables) {
  std::vector<std::string> kept;
  for (const PgTable& table : tables) {
    for (const PgTable::Leaf& leaf : table.leaves) kept.push_back(std::to_string(leaf.oid));
  }
  const PgRows others = connection.run(
      "SELECT prrelid::regclass FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid "
      "WHERE pubname = $1 AND prrelid <> ALL ($2::oid[])",
      {name, pg_array(kept)});
  for (std::size_t row = 0; row < others.size(); ++row)
    connection.run("ALTER PUBLICATION " + name + " DROP TABLE ONLY " + others.text(row, 0));
}

void drop_publication(PgConnection& connection, const std::string& name) {
  connection.run("DROP PUBLICATION IF EXISTS " + name + "; DROP FUNCTION IF EXISTS " + name +
                 ".guard() CASCADE; DROP SCHEMA IF EXISTS " + name);
}

std::optional<SlotStatus> find_slot(PgConnection& connection, const std::string& name) {
  const PgRows slot = connection.run(
      "SELECT confirmed_flush_lsn, wal_status = 'lost' OR restart_lsn IS NULL, "
      "greatest(pg_current_wal_lsn() - restart_lsn, 0) FROM pg_replication_slots "
      "WHERE slot_name = $1 AND database = current_database()",
      {name});
  if (slot.size() == 0) return std::nullopt;
  return SlotStatus{parse_lsn(slot.text(0, 0)), slot.flag(0, 1),
                    static_cast<std::uint64_t>(slot.number(0, 2))};
}

void drop_slot(PgConnection& connection, const std::string& name) {
  when_slot_is_free([&] {
    connection.run(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
        "WHERE slot_name = $1 AND database = current_database()",
        {name});
  });
}

PassingSlot create_passing_slot(PgConnection& replication, const std::string& name) {
  const std::string own = name + "_" + std::to_string(replication.process());
  replication.run("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ");
  const PgRows slot = run_needing_slot(
      replication, "CREATE_REPLICATION_SLOT " + own + " TEMPORARY LOGICAL pgoutput USE_SNAPSHOT", {});
  return {own, parse_lsn(slot.text(0, 1))};
}

void keep_slot(PgConnection& connection, const std::string& passing, const std::string& name) {
  drop_slot(connection, name);
  run_needing_slot(connection, "SELECT pg_copy_logical_replication_slot($1, $2, false)", {passing, name});
}

}  // namespace deltaic::connectors
