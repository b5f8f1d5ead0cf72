#pragma once

#include <optional>

#include "deltaic/store.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::database {

/// The net change to an object's rows since a position. It is a full one if there is no position, or the
/// changelog no longer reaches it.
Delta read_delta(duckdb::ClientContext& context, const store::Transaction& transaction,
                 const store::Object& object, const std::optional<store::Position>& since);

/// Where an object's changelog stood at a version, if it reaches back that far.
std::optional<store::Position> position_at(const store::Transaction& transaction, const store::Object& object,
                                           store::Version version);

}  // namespace deltaic::database
