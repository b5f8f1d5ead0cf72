// What is asked of a PostgreSQL database between reads. `name` is that of a slot and its publication.
#pragma once

#include "connectors/contract/database_input.hpp"

namespace deltaic::connectors {

/// An `InputError` that says what to do, if the table cannot be followed. It creates nothing.
TableShape describe_postgres_table(const FollowedTable& source, Surroundings& surroundings);

/// Whether `settings` lead to the database that `others` read with this slot.
bool is_same_postgres_database(const SourceSettings& settings, const SourceSettings& others,
                               const std::string& name, Surroundings& surroundings);

/// Whether the source would read what the sink writes. If a server cannot be asked, their texts decide.
bool reads_postgres_sink(const SourceSettings& source, const SinkSettings& sink, Surroundings& surroundings);

/// Gives up what is kept for other tables than these. With none, that is the slot and the publication.
void release_postgres_tables(const SourceSettings& settings, const std::string& name,
                             const std::vector<FollowedTable>& kept);

/// How much of its log the server keeps for the slot. None if there is no such slot.
std::optional<std::uint64_t> held_postgres_log(const SourceSettings& settings, const std::string& name);

}  // namespace deltaic::connectors
