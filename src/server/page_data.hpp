// The JSON that the status page is drawn from. Users' values are strings in it, so that a browser rounds
// none.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::server {

/// `{version, objects: [{id, name, kind, inputs, rows, stale, error, …}]}`, each object after its inputs.
std::string overview_json(const store::Transaction& transaction);

/// `{definition, plan, columns, changes, rejects, refreshes}`. None if the store lists no such object.
std::optional<std::string> details_json(duckdb::DatabaseInstance& duckdb, store::Transaction& transaction,
                                        store::ObjectId id);

}  // namespace deltaic::server
