#pragma once

#include "connectors/contract/output.hpp"
#include "deltaic/connector.hpp"

namespace deltaic::connectors {

/// The `Output` of a `Sink`. `place` is for messages.
std::unique_ptr<Output> output_of(std::unique_ptr<Sink> sink, std::string place, const SinkSettings& settings,
                                  const std::string& bookmark, Surroundings& surroundings);
/// That of a registered one.
std::unique_ptr<Output> open_plugin_output(const SinkSettings& settings, const std::string& bookmark,
                                           Surroundings& surroundings);

/// Why such a sink cannot take these columns, or empty. A process without its connector knows of no reason.
std::string obstacle_to_plugin(const SinkSettings& settings, const std::vector<store::Column>& columns,
                               duckdb::ClientContext& context);

}  // namespace deltaic::connectors
