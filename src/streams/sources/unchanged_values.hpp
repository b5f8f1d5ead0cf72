#pragma once

#include "streams/sources/intake.hpp"

namespace deltaic::streams {

/// What the rows of a round can build on.
struct EarlierRows {
  /// Null for the stored ones.
  const RowsSoFar* so_far = nullptr;
  /// The halves of a change of key may then come in any order.
  bool are_from_partitions = false;
};

/// Gives the rows of change events the values that they left out as unchanged, from the row that each
/// replaces, and checks that a doubtful delete finds the row that it means. A record without such a row
/// becomes a fault. A deleted row whose create may be in a later round is noted for that. The blocks must
/// still have their text. It keeps `Spellings::has_whole_table` up to date.
void fill_unchanged_values(store::Transaction& transaction, const store::Object& source, EarlierRows earlier,
                           Arrivals& arrivals, bool& has_whole_table, duckdb::ClientContext& context);

/// Whether some create needs the row of a delete that has not been read.
bool awaits_other_half(const store::Object& source, const Arrivals& arrivals);

}  // namespace deltaic::streams
