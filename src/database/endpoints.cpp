#include "database/endpoints.hpp"

namespace deltaic::engine {

Connections::Connections(Session& session)
    : session_(session),
      surroundings_{session.context(), [&session](const std::string& message) { session.warn(message); },
                    [&session] { session.storage().check_interrupt(); }} {}

SourceReader& Connections::source(const store::Object& source) {
  std::unique_ptr<SourceReader>& reader = sources_[source.id];
  if (!reader || !reader->serves(*source.definition))
    reader = std::make_unique<SourceReader>(session_, source);
  return *reader;
}

SinkWriter& Connections::sink(const store::Object& sink) {
  std::unique_ptr<SinkWriter>& writer = sinks_[sink.id];
  if (!writer || !writer->serves(*sink.definition)) writer = std::make_unique<SinkWriter>(session_, sink);
  return *writer;
}

void Connections::forget_dropped(const store::Transaction& transaction) {
  const auto is_dropped = [&](const auto& connection) { return !transaction.find(connection.first); };
  std::erase_if(sources_, is_dropped);
  std::erase_if(sinks_, is_dropped);
}

}  // namespace deltaic::engine
