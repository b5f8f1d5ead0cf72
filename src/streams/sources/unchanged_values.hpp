#pragma once

#include "streams/sources/intake.hpp"

namespace deltaic::streams {

/// Gives the rows of change events the values that they left out as unchanged, from the row that each
/// replaces: an earlier arrival, or with `reads_stored` one that the source has. A record without such a row
/// becomes a fault. The blocks must still have their text.
void fill_unchanged_values(store::Transaction& transaction, const store::Object& source, bool reads_stored,
                           Arrivals& arrivals, duckdb::ClientContext& context);

}  // namespace deltaic::streams
