#pragma once

#include "deltaic/store.hpp"
#include "views/view_program.hpp"

namespace deltaic::views {

/// Appends to a continuous table the rows that have become final. With `restart` its state is first made
/// again, from the rows that it has already read; for a new table that is the backfill.
RefreshReport advance_continuous(ViewRunner& runner, store::Transaction& transaction, store::ObjectId table,
                                 const ViewProgram& program, bool restart);

/// The first time after all rows that a continuous table has written, apart from those too far ahead of the
/// clock.
store::Time after_latest_row(const store::Transaction& transaction, const store::Object& table,
                             std::size_t time_column);

}  // namespace deltaic::views
