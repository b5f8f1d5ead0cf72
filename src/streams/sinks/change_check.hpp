#pragma once

#include "streams/host/host.hpp"

namespace deltaic::streams {

/// Call after a change to `before`. A `ConflictError` that names the reader if a view, a continuous table or
/// a sink could not go on, so that the change is refused now and no later refresh fails for it.
void check_change(Host& host, store::Transaction& transaction, const store::Snapshot& before);

/// Converts the state of each view that cannot be rebuilt to its inputs' new types, where that is possible.
/// `check_change` does this too.
void widen_views(views::Views& views, store::Transaction& transaction, const store::Snapshot& before);

}  // namespace deltaic::streams
