#include "connectors/postgres/postgres_database.hpp"

#include "connectors/postgres/pg_slot.hpp"

namespace deltaic::connectors {
namespace {

/// Copies of a server have its identifiers, but not the moment of its start.
std::string identity_of_database(PgConnection& connection) {
  return connection.run("SELECT pg_postmaster_start_time() || ' ' || current_database()").text(0, 0);
}

}  // namespace

TableShape describe_postgres_table(const FollowedTable& source, Surroundings& surroundings) {
  const PgAddress address{source.settings.uri, source.settings.password};
  PgConnection connection(address, surroundings.check_stop);
  check_can_follow(connection, address);
  PgCatalog catalog(connection, "");
  const PgTable table = catalog.survey(std::span(&source, 1)).front();
  if (!table.obstacle.empty()) throw InputError(table.obstacle);
  return catalog.shape_of(table, source, surroundings.warn);
}

bool is_same_postgres_database(const SourceSettings& settings, const SourceSettings& others,
                               const std::string& name, Surroundings& surroundings) {
  if (settings.uri == others.uri) return true;
  PgConnection connection({settings.uri, settings.password}, surroundings.check_stop);
  try {
    PgConnection other({others.uri, others.password}, surroundings.check_stop);
    return identity_of_database(connection) == identity_of_database(other);
  } catch (const InputError&) {
    // It may have moved.
    return find_slot(connection, name).has_value();
  }
}

bool reads_postgres_sink(const SourceSettings& source, const SinkSettings& sink,
                         Surroundings& surroundings) try {
  PgConnection reading({source.uri, source.password}, surroundings.check_stop);
  PgConnection writing({sink.uri, sink.password}, surroundings.check_stop);
  if (identity_of_database(reading) != identity_of_database(writing)) return false;
  const auto oid_of = [](PgConnection& connection, const std::string& table) {
    return connection.run("SELECT coalesce(to_regclass($1)::oid, 0)", {table}).text(0, 0);
  };
  return reading
      .run(
          "SELECT $1::oid <> 0 AND ($1 = $2::oid OR $1 IN (SELECT pg_partition_ancestors($2)) OR $2 IN "
          "(SELECT pg_partition_ancestors($1)))",
          {oid_of(reading, source.table), oid_of(writing, sink.table)})
      .flag(0, 0);
} catch (const InputError&) {
  return source.uri == sink.uri && source.table == sink.table;
}

void release_postgres_tables(const SourceSettings& settings, const std::string& name,
                             const std::vector<FollowedTable>& kept) {
  PgConnection connection({settings.uri, settings.password}, {});
  connection.run("SET lock_timeout = '10s'");
  if (!kept.empty()) return unpublish_others(connection, name, PgCatalog(connection, name).survey(kept));
  drop_slot(connection, name);
  drop_publication(connection, name);
}

std::optional<std::uint64_t> held_postgres_log(const SourceSettings& settings, const std::string& name) {
  PgConnection connection({settings.uri, settings.password}, {});
  const std::optional<SlotStatus> slot = find_slot(connection, name);
  return slot ? std::optional(slot->held_bytes) : std::nullopt;
}

}  // namespace deltaic::connectors
