#pragma once

#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// Keeps a table equal to its input. Each delivery is one transaction, with its entry in `deltaic_progress`.
std::unique_ptr<Output> open_postgres_output(const SinkSettings& settings, const std::string& bookmark,
                                             Surroundings& surroundings);

}  // namespace deltaic::connectors
