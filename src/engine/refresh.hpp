#pragma once

#include <optional>
#include <vector>

#include "engine/session.hpp"

namespace deltaic::engine {

/// Runs `REFRESH` as one statement. A view that fails keeps its rows and holds back its readers; the rest are
/// committed, and then the first error is thrown.
std::vector<RefreshReport> refresh(Session& session, const std::optional<store::Name>& view, bool full);

/// Brings the views with `refresh = 'on_commit'` up to date. Any failure is thrown at once.
void refresh_on_commit(Session& session, store::Transaction& transaction);

}  // namespace deltaic::engine
