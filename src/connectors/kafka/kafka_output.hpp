#pragma once

#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// A topic. Each delivery is a transaction, which also writes a token to the compacted topic
/// `<topic>.deltaic-progress`. The last token there tells whether an uncertain delivery arrived.
std::unique_ptr<Output> open_kafka_output(const SinkSettings& settings, const std::string& bookmark,
                                          Surroundings& surroundings);

}  // namespace deltaic::connectors
