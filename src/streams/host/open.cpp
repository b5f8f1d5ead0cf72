#include "streams/host/open.hpp"

#include "connectors/contract/uri.hpp"
#include "connectors/files/file_input.hpp"
#include "connectors/files/file_output.hpp"
#include "connectors/kafka/kafka_input.hpp"
#include "connectors/kafka/kafka_output.hpp"
#include "connectors/postgres/postgres_input.hpp"
#include "connectors/postgres/postgres_output.hpp"

namespace deltaic::connectors {

std::unique_ptr<Input> open_input(const SourceSettings& settings, const std::string& bookmark,
                                  Surroundings& surroundings) {
  return (is_kafka(settings.uri) ? open_kafka_input : open_file_input)(settings, bookmark, surroundings);
}

std::unique_ptr<DatabaseInput> open_database_input(const SourceSettings& settings, const std::string& name,
                                                   const std::string& bookmark, Surroundings& surroundings) {
  return open_postgres_input(settings, name, bookmark, surroundings);
}

std::unique_ptr<Output> open_output(const SinkSettings& settings, const std::string& bookmark,
                                    Surroundings& surroundings) {
  if (is_postgres(settings.uri)) return open_postgres_output(settings, bookmark, surroundings);
  return (is_kafka(settings.uri) ? open_kafka_output : open_file_output)(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
