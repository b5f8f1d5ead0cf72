#pragma once

#include "connectors/contract/schema.hpp"
#include "connectors/contract/surroundings.hpp"

namespace deltaic::streams {

/// Finds a source's columns from the start of its input, or with `reads_all` from all of it. `schema` has
/// what is known already. While following, it waits for a first record.
connectors::Schema infer_schema(connectors::SourceSettings settings, connectors::Schema schema,
                                bool reads_all, connectors::Surroundings& surroundings);

}  // namespace deltaic::streams
