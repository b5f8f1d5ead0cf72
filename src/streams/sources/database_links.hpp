// Which sources read which database together, and what is kept there for them. It is a note of the store, so
// that it outlasts the sources until the database has been told.
#pragma once

#include "streams/host/host.hpp"

namespace deltaic::streams {

struct DatabaseLink {
  /// Of what the database keeps for it, such as a slot.
  std::string name;
  /// The folder of the store that this belongs to.
  std::string home;
  /// That of the source which was defined last. All are read through its address.
  store::Connector connector;
  /// Some may have been dropped.
  std::vector<store::ObjectId> sources;
  /// When the database was first found away while it had to be told of a drop, or zero.
  store::Time away_since = 0;

  connectors::SourceSettings settings() const;
  std::vector<store::ObjectPtr> live_sources(const store::Transaction& transaction) const;
};

std::vector<DatabaseLink> database_links(const store::Transaction& transaction);
/// In a copy of a store, this first gives the link a name of its own.
DatabaseLink link_of(Host& host, store::Transaction& transaction, store::ObjectId source);

/// Call when a source of a database has been defined. It joins any others of that database.
void link_source(Host& host, store::Transaction& transaction, store::ObjectId source);

/// Tells the databases of the sources that are gone. Call with no change that is not durable. It warns of one
/// that is away, and a later call tries again.
void release_dropped_sources(Host& host, store::Transaction& transaction);

/// By source: how many bytes of log its database keeps for it now. It lacks those whose database is away.
std::map<store::ObjectId, std::uint64_t> held_log_bytes(const store::Transaction& transaction);

}  // namespace deltaic::streams
