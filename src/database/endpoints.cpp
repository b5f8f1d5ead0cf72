#include "database/endpoints.hpp"

namespace deltaic::database {

Connections::Connections(Connection& connection)
    : connection_(connection),
      surroundings_{connection.context(), [&connection](const std::string& message) { connection.warn(message); },
                    [&connection] { connection.check_interrupt(); }} {}

streams::SourceReader& Connections::source(const store::Object& source) {
  std::unique_ptr<streams::SourceReader>& reader = sources_[source.id];
  if (!reader || !reader->serves(*source.definition))
    reader = std::make_unique<streams::SourceReader>(connection_, source);
  return *reader;
}

streams::SinkWriter& Connections::sink(const store::Object& sink) {
  std::unique_ptr<streams::SinkWriter>& writer = sinks_[sink.id];
  if (!writer || !writer->serves(*sink.definition)) writer = std::make_unique<streams::SinkWriter>(connection_, sink);
  return *writer;
}

void Connections::forget_dropped(const store::Transaction& transaction) {
  const auto is_dropped = [&](const auto& connection) { return !transaction.find(connection.first); };
  std::erase_if(sources_, is_dropped);
  std::erase_if(sinks_, is_dropped);
}

}  // namespace deltaic::database
