#pragma once

#include "connectors/contract/input.hpp"

namespace deltaic::connectors {

/// Every partition of a topic, without the records of open or aborted transactions.
std::unique_ptr<Input> open_kafka_input(const SourceSettings& settings, const std::string& bookmark,
                                        Surroundings& surroundings);

}  // namespace deltaic::connectors
