#pragma once

#include "streams/host/host.hpp"

namespace deltaic::streams {

/// Gives a source as much of `wanted`, which has its columns first, as it can take: a new type must hold the
/// values that it has, and leave each reader able to go on. Tells the user, and returns whether anything
/// changed.
bool widen_source(Host& host, store::Transaction& transaction, store::ObjectId source,
                  std::vector<store::Column> wanted);

/// Sets columns whose types hold the source's values. Throws if a reader could not go on; the caller then
/// rolls back.
void retype_source(Host& host, store::Transaction& transaction, store::ObjectId source,
                   const std::vector<store::Column>& columns);

}  // namespace deltaic::streams
