// Giving an object another kind while its readers stay. Each is planned again at its next refresh.
#pragma once

#include "projects/ledger.hpp"

namespace deltaic::projects {

/// Makes a materialized view a plain table, with the rows and the history that it has.
void turn_into_table(store::Transaction& transaction, Ledger& ledger, const store::Object& view);

/// Makes a table or a materialized view a view of this kind that has yet to be given a query.
void turn_into_view(store::Transaction& transaction, const store::Object& object, const store::Kind& kind);

/// Hands an object's name, and then its readers, to the one that `create` makes.
void replace_object(store::Transaction& transaction, const store::Object& object,
                    const std::function<void()>& create);

}  // namespace deltaic::projects
