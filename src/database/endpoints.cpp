#include "database/endpoints.hpp"
#include "store/rows/passing_rows.hpp"
#include "streams/sources/source_state.hpp"
#include "views/readers.hpp"

namespace deltaic::database {

streams::SourceReader& Endpoints::source(const store::Object& source) {
  std::unique_ptr<streams::SourceReader>& reader = sources_[source.id];
  if (!reader || !reader->serves(*source.definition))
    reader = std::make_unique<streams::SourceReader>(host_, source);
  return *reader;
}

streams::SinkWriter& Endpoints::sink(const store::Object& sink) {
  std::unique_ptr<streams::SinkWriter>& writer = sinks_[sink.id];
  if (!writer || !writer->serves(*sink.definition))
    writer = std::make_unique<streams::SinkWriter>(host_, sink);
  return *writer;
}

void Endpoints::keep_only(const store::Objects& objects) {
  const auto is_dropped = [&](const auto& endpoint) { return !objects.contains(endpoint.first); };
  std::erase_if(sources_, is_dropped);
  std::erase_if(sinks_, is_dropped);
}

void Endpoints::load_look_ups(store::Transaction& transaction, const std::string& query) {
  if (transaction.objects().members(store::Objects::Group::kSources).empty()) return;
  const auto connection = host_.session().connect();
  sql::copy_settings(host_.context(), *connection->context);
  const std::vector<store::ObjectId> inputs = views::bind_query(*connection, query).objects;
  if (std::ranges::all_of(inputs,
                          [&](store::ObjectId id) { return transaction.get(id)->contents.rows == 0; }))
    return;
  for (const store::ObjectId id : inputs) {
    const store::ObjectPtr input = transaction.get(id);
    if (!input->definition->is_source() || !input->kind().timing().event_time.empty() ||
        streams::SourceState::of(*input).has_been_read)
      continue;
    for (bool looks = true; !source(*input).read(transaction, looks).is_at_end;) looks = false;
    store::write_passing_rows(transaction, id);
  }
}

}  // namespace deltaic::database
