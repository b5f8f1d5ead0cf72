#include "connectors/plugins/registry.hpp"

#include <mutex>

#include "connectors/contract/uri.hpp"

namespace deltaic::connectors {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Connector> connectors;
  std::function<void(const std::string&)> find;
};

/// Never destroyed, since a store may close as the process ends.
Registry& registry() {
  static auto* const kOnly = new Registry;
  return *kOnly;
}

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool is_own_format(const std::string& format) {
  return is_among(format, {"", "ndjson", "json", "csv", "tsv", "parquet", "avro", "debezium", "deltaic"});
}

/// The Python package has these.
std::string extra_for(const std::string& name) {
  return is_among(name, {"delta", "iceberg", "s3"}) ? "deltaic[" + name + "]" : "";
}

[[noreturn]] void refuse_missing(const std::string& name, std::string package) {
  if (package.empty()) package = extra_for(name);
  throw InputError(
      "this process has no connector for " + name + "; " +
      (package.empty() ? "install the package that has it" : "install " + package) +
      ", and use it from Python or through the Python package's deltaic command, or register it");
}

template <class Part>
Part require(Part Connector::* part, const std::string& name, const std::string& package) {
  const std::optional<Connector> connector = find_connector(name);
  if (!connector || !((*connector).*part)) refuse_missing(name, package);
  return (*connector).*part;
}

Endpoint endpoint_of(const std::string& uri, const PluginSettings& plugin) {
  Endpoint endpoint{uri};
  for (const auto& [name, value] : plugin.options) endpoint.options[name] = resolve_setting(name, value);
  return endpoint;
}

}  // namespace

std::optional<Connector> find_connector(const std::string& name) {
  Registry& all = registry();
  std::unique_lock lock(all.mutex);
  if (const auto find = all.find; find && !all.connectors.contains(name)) {
    lock.unlock();
    find(name);
    lock.lock();
  }
  const auto found = all.connectors.find(name);
  return found == all.connectors.end() ? std::nullopt : std::optional(found->second);
}

std::string connector_for(const std::string& uri, const std::string& format, bool is_sink) {
  const auto serves = [&](const std::string& name) {
    const std::optional<Connector> connector = find_connector(name);
    return connector && (is_sink ? connector->sink != nullptr : connector->source != nullptr);
  };
  if (std::string name = duckdb::StringUtil::Lower(format); !is_own_format(name)) {
    if (serves(name)) return name;
    if (!extra_for(name).empty()) refuse_missing(name, "");
  }
  const bool is_open = has_other_scheme(uri) || (is_http(uri) && is_sink);
  return is_open && serves(scheme_of(uri)) ? scheme_of(uri) : "";
}

void choose_connector(store::Definition& definition) {
  const std::string& uri = definition.kind.connector()->uri;
  Settings& settings = definition.kind.connector()->settings;
  const bool is_sink = !definition.is_source();
  settings.erase(kConnectorSetting);
  settings.erase(kPackageSetting);
  const std::string name =
      connector_for(uri, settings.contains("format") ? settings.at("format") : "", is_sink);
  if (name.empty() && !has_other_scheme(uri)) return;

  const std::optional<Connector> connector = find_connector(name.empty() ? scheme_of(uri) : name);
  if (!connector && !extra_for(scheme_of(uri)).empty()) refuse_missing(scheme_of(uri), "");
  if (!connector || (name.empty() && !connector->objects)) {
    throw InputError("cannot use '" + uri + "': this process has no connector that " +
                     (is_sink ? "writes " : "reads ") + scheme_of(uri) +
                     "://; install one, or give a path, a glob, a folder, -, kafka://broker/topic, or "
                     "postgres://user@host/database");
  }
  if (!connector->package.empty()) settings[kPackageSetting] = connector->package;
  if (name.empty()) return;
  settings[kConnectorSetting] = name;
  const std::string mode = (is_sink ? connector->mirrors : !connector->only_appends) ? "mirror" : "append";
  if (settings.try_emplace("mode", mode).first->second != mode && is_sink)
    throw QueryError(definition.name.to_string() + ": a sink to " + name + " always has mode = '" + mode +
                     "'");
}

std::unique_ptr<Source> open_source(const std::string& uri, const PluginSettings& plugin) {
  const auto open = require(&Connector::source, plugin.name, plugin.package);
  return call_plugin(shown_path(uri), [&] { return open(endpoint_of(uri, plugin)); });
}

std::unique_ptr<Sink> open_sink(const std::string& uri, const PluginSettings& plugin) {
  const auto open = require(&Connector::sink, plugin.name, plugin.package);
  return call_plugin(shown_path(uri), [&] { return open(endpoint_of(uri, plugin)); });
}

std::unique_ptr<ObjectStore> open_object_store(const std::string& uri, const std::string& package) {
  const auto open = require(&Connector::objects, scheme_of(uri), package);
  return call_plugin(uri, [&] { return open(uri); });
}

}  // namespace deltaic::connectors

void deltaic::register_connector(const std::string& name, Connector connector) {
  connectors::Registry& all = connectors::registry();
  const std::scoped_lock lock(all.mutex);
  all.connectors[duckdb::StringUtil::Lower(name)] = std::move(connector);
}

void deltaic::on_unknown_connector(std::function<void(const std::string& name)> find) {
  connectors::Registry& all = connectors::registry();
  const std::scoped_lock lock(all.mutex);
  all.find = std::move(find);
}
