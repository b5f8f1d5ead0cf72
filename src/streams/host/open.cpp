#include "streams/host/open.hpp"

#include <thread>

#include "connectors/contract/uri.hpp"
#include "connectors/files/file_input.hpp"
#include "connectors/files/file_output.hpp"
#include "connectors/kafka/kafka_input.hpp"
#include "connectors/kafka/kafka_output.hpp"
#include "connectors/plugins/object_input.hpp"
#include "connectors/plugins/object_output.hpp"
#include "connectors/plugins/plugin_input.hpp"
#include "connectors/plugins/plugin_output.hpp"
#include "connectors/postgres/postgres_input.hpp"
#include "connectors/postgres/postgres_output.hpp"
#include "connectors/webhooks/webhook_sink.hpp"

namespace deltaic::connectors {
namespace {

/// The rest of its address may be a secret, so messages show only the origin.
std::unique_ptr<Output> open_webhook_output(const SinkSettings& settings, const std::string& bookmark,
                                            Surroundings& surroundings) {
  return output_of(open_webhook(settings, surroundings), http_origin(settings.uri), settings, bookmark,
                   surroundings);
}

}  // namespace

std::unique_ptr<Input> open_input(const SourceSettings& settings, const std::string& bookmark,
                                  Surroundings& surroundings) {
  if (settings.is_plugged()) return std::make_unique<PluginInput>(settings, bookmark, surroundings);
  if (settings.reads_objects()) return open_object_input(settings, bookmark, surroundings);
  return (is_kafka(settings.uri) ? open_kafka_input : open_file_input)(settings, bookmark, surroundings);
}

std::unique_ptr<DatabaseInput> open_database_input(const SourceSettings& settings, const std::string& name,
                                                   const std::string& bookmark, Surroundings& surroundings) {
  return open_postgres_input(settings, name, bookmark, surroundings);
}

std::unique_ptr<Output> open_output(const SinkSettings& settings, const std::string& bookmark,
                                    Surroundings& surroundings) {
  constexpr std::chrono::seconds kPatienceWithRestart{10};
  const auto open = settings.is_plugged()       ? open_plugin_output
                    : settings.writes_objects() ? open_object_output
                    : is_postgres(settings.uri) ? open_postgres_output
                    : is_kafka(settings.uri)    ? open_kafka_output
                    : is_http(settings.uri)     ? open_webhook_output
                                                : open_file_output;
  const auto deadline = std::chrono::steady_clock::now() + kPatienceWithRestart;
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
    try {
      return open(settings, bookmark, surroundings);
    } catch (const Unreachable& outage) {
      // A bookmark shows that the address has been right.
      const bool waits = surroundings.is_following
                             ? !bookmark.empty()
                             : surroundings.is_recovering && std::chrono::steady_clock::now() < deadline;
      if (!waits) throw;
      surroundings.note_outage(outage.what());
      surroundings.check_stop();
    }
  }
}

}  // namespace deltaic::connectors
