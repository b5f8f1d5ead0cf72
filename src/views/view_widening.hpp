#pragma once

#include "views/view_program.hpp"

namespace deltaic::views {

/// Whether some rows that a view's state stands for can no longer be read.
bool has_outlived_rows(const store::Transaction& transaction, const store::Object& view);

/// Converts the state and the rows of a view from its inputs' types in `before` to those of now. It changes
/// nothing unless the result is sure to equal a rebuild from all rows.
void widen_view(ViewRunner& runner, store::Transaction& transaction, store::ObjectId id,
                const store::Snapshot& before);

}  // namespace deltaic::views
