// What the definitions of sources and sinks share.
#pragma once

#include "streams/host/host.hpp"

namespace deltaic::streams {

/// For a URI as the user gave it, with the settings that are part of it.
store::Connector connector_at(const store::Transaction& transaction, const std::string& uri);
/// The same for a sink. A webhook's server may heed each character of its address.
store::Connector sink_connector_at(const store::Transaction& transaction, const std::string& uri);

/// Warns of a password or token that is about to be stored, where `env:NAME` would keep it out of the store.
void advise_on_secrets(Host& host, const store::Definition& definition);

}  // namespace deltaic::streams
