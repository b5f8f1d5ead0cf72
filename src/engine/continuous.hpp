#pragma once

#include "engine/view_program.hpp"

namespace deltaic::engine {

/// Appends to a continuous table the rows that have become final. With `restart` its state is first made
/// again, from the rows that it has already read; for a new table that is the backfill.
RefreshReport advance_continuous(ViewRunner& runner, store::Transaction& transaction, store::ObjectId table,
                                 const ViewProgram& program, bool restart);

}  // namespace deltaic::engine
