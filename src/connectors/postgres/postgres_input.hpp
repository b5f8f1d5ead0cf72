#pragma once

#include "connectors/contract/database_input.hpp"

namespace deltaic::connectors {

/// `name` is that of the slot and the publication. `settings` are those of any one of the sources.
std::unique_ptr<DatabaseInput> open_postgres_input(const SourceSettings& settings, const std::string& name,
                                                   const std::string& bookmark, Surroundings& surroundings);

}  // namespace deltaic::connectors
