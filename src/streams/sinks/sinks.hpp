// A sink is a reader of one object's committed changelog, with a cursor of its own. Its copy must equal that
// object, so here are its definition, and the one test of whether it can follow a change of definitions.
#pragma once

#include "sql/statement.hpp"
#include "streams/host/host.hpp"

namespace deltaic::streams {

/// Writes nothing yet. A replacement that writes elsewhere, or in another form, starts with all current rows.
void create_sink(Host& host, store::Transaction& transaction, const sql::CreateConnector& statement);

/// A `QueryError` if one of the sources behind a sink would read what that writes.
void refuse_loop(Host& host, const store::Transaction& transaction, const store::Definition& sink);

/// For a sink that can replace all that it wrote: its next shipment does.
void owe_all_again(store::Transaction& transaction, store::ObjectId id);

/// Call after a change to `before`. A `ConflictError` if a sink could not go on, now or once the views that
/// it reads have been refreshed.
void check_sinks(Host& host, store::Transaction& transaction, const store::Snapshot& before);

}  // namespace deltaic::streams
