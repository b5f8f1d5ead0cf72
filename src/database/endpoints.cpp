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

streams::DatabaseReader::Round Endpoints::read_database(store::Transaction& transaction,
                                                        store::ObjectId source, bool looks) {
  const streams::DatabaseLink link = streams::link_of(host_, transaction, source);
  std::shared_ptr<streams::DatabaseReader>& reader = databases_[link.name];
  if (!reader) reader = std::make_shared<streams::DatabaseReader>(host_);
  this->source(*transaction.get(source)).show_backlog_of(reader);
  return reader->read(transaction, link, looks);
}

bool Endpoints::concerns_databases(const store::Transaction& transaction) {
  if (std::ranges::any_of(databases_, [](const auto& each) { return each.second->is_unsettled(); }))
    return true;
  if (!transaction.is_writing()) return false;
  // An earlier process may have ended before it could tell of a drop.
  if (std::exchange(has_seen_links_, true) &&
      transaction.objects().stamp() == transaction.base().objects.stamp())
    return false;
  return std::ranges::any_of(streams::database_links(transaction), [&](const streams::DatabaseLink& link) {
    return link.live_sources(transaction).size() < link.sources.size();
  });
}

void Endpoints::settle(store::Transaction& transaction) {
  const std::vector<streams::DatabaseLink> links = streams::database_links(transaction);
  std::erase_if(databases_, [&](const auto& each) {
    const auto link = std::ranges::find(links, each.first, &streams::DatabaseLink::name);
    if (link == links.end() || link->live_sources(transaction).empty()) return true;
    each.second->settle(transaction, *link);
    return false;
  });
  if (std::exchange(released_at_, transaction.objects().stamp()) != transaction.objects().stamp())
    streams::release_dropped_sources(host_, transaction);
}

void Endpoints::abandon_reads() {
  std::erase_if(databases_, [](const auto& each) { return each.second->is_unsettled(); });
}

void Endpoints::keep_only(const store::Objects& objects) {
  const auto is_dropped = [&](const auto& endpoint) { return !objects.contains(endpoint.first); };
  std::erase_if(sources_, is_dropped);
  std::erase_if(sinks_, is_dropped);
  if (objects.members(store::Objects::Group::kSources).empty()) databases_.clear();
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
    const bool is_of_database = source(*input).settings().reads_database();
    for (bool looks = true; !(is_of_database ? read_database(transaction, id, looks).is_at_end
                                             : source(*input).read(transaction, looks).is_at_end);)
      looks = false;
    store::write_passing_rows(transaction, id);
  }
}

}  // namespace deltaic::database
