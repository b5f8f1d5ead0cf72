// All that the sources of one store make in a database: a publication, a slot and, where the role may,
// an event trigger with its schema. They have one name.
#pragma once

#include "connectors/postgres/pg_catalog.hpp"
#include "connectors/postgres/pg_message.hpp"

namespace deltaic::connectors {

/// One that someone has told to leave changes out does not count, and is replaced.
bool has_publication(PgConnection& connection, const std::string& name);
/// With the trigger, which `drop_publication` drops too.
void create_publication(PgConnection& connection, const std::string& name);
/// Adds the leaves that are not in it, and returns whether there were any.
bool publish(PgConnection& connection, const std::string& name, const std::vector<PgTable>& tables);
/// Takes all but these out of it.
void unpublish_others(PgConnection& connection, const std::string& name, const std::vector<PgTable>& tables);
void drop_publication(PgConnection& connection, const std::string& name);

struct SlotStatus {
  /// The server no longer has the transactions that commit before this place.
  Lsn confirmed = 0;
  /// The server has given up the log that it held back.
  bool is_lost = false;
  std::uint64_t held_bytes = 0;
};
std::optional<SlotStatus> find_slot(PgConnection& connection, const std::string& name);
void drop_slot(PgConnection& connection, const std::string& name);

/// A slot that goes with its connection. So a store that never commits its snapshot leaves none behind.
struct PassingSlot {
  std::string name;
  /// Transactions from here on are in the slot, and the others in the snapshot.
  Lsn start = 0;
};
/// Also begins a transaction with the slot's snapshot. It waits for those that are writing now.
PassingSlot create_passing_slot(PgConnection& replication, const std::string& name);
/// Makes a lasting slot of it, in place of any that has that name.
void keep_slot(PgConnection& connection, const std::string& passing, const std::string& name);

}  // namespace deltaic::connectors
