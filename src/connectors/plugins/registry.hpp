// Which registered connector serves a source, a sink or an object.
#pragma once

#include "connectors/contract/settings.hpp"
#include "connectors/contract/surroundings.hpp"
#include "deltaic/connector.hpp"

namespace deltaic::connectors {

std::optional<Connector> find_connector(const std::string& name);

/// The name of the connector that would read or write a URI with this option `format`, or empty.
std::string connector_for(const std::string& uri, const std::string& format, bool is_sink);
/// Notes that name in a definition's settings, with what follows from it, so that every process reads them
/// alike. A scheme that nothing serves is an `InputError`.
void choose_connector(store::Definition& definition);

/// If the process lacks the connector, these throw an `InputError` that names its package.
std::unique_ptr<Source> open_source(const std::string& uri, const PluginSettings& plugin);
std::unique_ptr<Sink> open_sink(const std::string& uri, const PluginSettings& plugin);
std::unique_ptr<ObjectStore> open_object_store(const std::string& uri, const std::string& package = "");

/// Runs a connector's code. What that throws becomes an `InputError` that names the place, and is
/// `Unreachable` for an outage.
template <class Call>
auto call_plugin(const std::string& place, const Call& call) try {
  return call();
} catch (const Interrupted&) {
  throw;
} catch (const Unavailable& outage) {
  throw Unreachable(place + ": " + outage.what());
} catch (const std::exception& error) {
  throw InputError(place + ": " + error.what());
}

}  // namespace deltaic::connectors
