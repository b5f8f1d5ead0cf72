// The steps of a chain that bring two relations together.
#pragma once

#include "frames/chains/relation.hpp"

namespace deltaic::engine::chains {

Relation merge(Session& session, const Relation& left, const Relation& right, const Match& on, JoinKind how);
Relation union_all(Session& session, const Relation& left, const Relation& right);
Relation subtract(Session& session, const Relation& left, const Relation& right, const Match& on);
Relation diff(Session& session, const Relation& newer, const Relation& older, const DiffOptions& options);

}  // namespace deltaic::engine::chains
