#pragma once

#include "connectors/contract/output.hpp"

namespace deltaic::connectors {

/// Posts changes as JSON, signed as the Standard Webhooks specification has it. A post that may not have
/// arrived is sent again with the same id and the same body.
std::unique_ptr<Output> open_webhook_output(const SinkSettings& settings, const std::string& bookmark,
                                            Surroundings& surroundings);

}  // namespace deltaic::connectors
