// The steps of a chain that bring two relations together.
#pragma once

#include "frames/chains/relation.hpp"

namespace deltaic::frames::chains {

Relation merge(database::Connection& connection, const Relation& left, const Relation& right, const Match& on,
               JoinKind how);
Relation union_all(database::Connection& connection, const Relation& left, const Relation& right);
Relation subtract(database::Connection& connection, const Relation& left, const Relation& right,
                  const Match& on);
Relation diff(database::Connection& connection, const Relation& newer, const Relation& older,
              const DiffOptions& options);

}  // namespace deltaic::frames::chains
