#pragma once

#include "connectors/contract/settings.hpp"
#include "connectors/contract/surroundings.hpp"
#include "deltaic/connector.hpp"

namespace deltaic::connectors {

/// Posts changes as JSON, signed as the Standard Webhooks specification has it. A post that may not have
/// arrived is sent again with the same id and the same body.
std::unique_ptr<Sink> open_webhook(const SinkSettings& settings, Surroundings& surroundings);

}  // namespace deltaic::connectors
