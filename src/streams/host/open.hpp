// Which connector serves which URI.
#pragma once

#include "connectors/contract/database_input.hpp"
#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// An empty bookmark is the start. The settings must outlive the input.
std::unique_ptr<Input> open_input(const SourceSettings& settings, const std::string& bookmark,
                                  Surroundings& surroundings);

/// Of the settings, only the address counts. `name` is for what the database keeps for the input.
std::unique_ptr<DatabaseInput> open_database_input(const SourceSettings& settings, const std::string& name,
                                                   const std::string& bookmark, Surroundings& surroundings);

/// The settings must outlive the output.
std::unique_ptr<Output> open_output(const SinkSettings& settings, const std::string& bookmark,
                                    Surroundings& surroundings);

}  // namespace deltaic::connectors
