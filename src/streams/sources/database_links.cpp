#include "streams/sources/database_links.hpp"

#include "base/check.hpp"
#include "base/hash.hpp"
#include "connectors/postgres/postgres_database.hpp"
#include "store/catalog/storage.hpp"
#include "store/files/record.hpp"
#include "store/rows/event_time.hpp"
#include "streams/sources/source_state.hpp"

namespace deltaic::streams {
namespace {

constexpr const char* kLinksNote = "database links";
/// Stands among a link's sources for one that has gone to another.
constexpr store::ObjectId kFormerSource = 0;
constexpr store::Time kPatienceWithDatabase = 7 * store::kOneDay;

void save_links(store::Transaction& transaction, const std::vector<DatabaseLink>& links) {
  store::RecordWriter out;
  out.list(links, [](store::RecordWriter& item, const DatabaseLink& link) {
    const auto password = link.connector.settings.find("password");
    for (const std::string& text : {link.name, link.home, link.connector.uri}) item.bytes(text);
    item.bytes(password == link.connector.settings.end() ? "" : password->second);
    item.list(link.sources, [](store::RecordWriter& source, store::ObjectId id) { source.number(id); });
    item.number(link.away_since);
  });
  transaction.set_note(kLinksNote, links.empty() ? "" : out.finish());
}

/// A run that was killed before its commit comes to the same name, and so to the publication that it left.
std::string new_link_name(const store::Transaction& transaction, const std::vector<DatabaseLink>& links,
                          const std::string& uri) {
  store::Storage& storage = transaction.storage();
  for (std::string seed = storage.catalog()->identity() + storage.project().home().string() + uri;;
       seed += '+') {
    std::string name = duckdb::StringUtil::Format("deltaic_%016llx", hash64(seed));
    if (std::ranges::count(links, name, &DatabaseLink::name) == 0) return name;
  }
}

bool is_of_another_store(const store::Transaction& transaction, const DatabaseLink& link) {
  const std::filesystem::path former = link.home;
  const std::filesystem::path& home = transaction.storage().project().home();
  std::error_code error;
  return former != home && exists(former / store::kCatalogFile, error) && !equivalent(former, home, error);
}

void forget_place(store::Transaction& transaction, store::ObjectId source) {
  SourceState state = SourceState::of(*transaction.get(source));
  state.bookmark.clear();
  state.table_mark.clear();
  state.save(transaction, source);
}

/// Returns whether that is done with.
bool release(Host& host, const store::Transaction& transaction, DatabaseLink& link) try {
  std::vector<connectors::FollowedTable> kept;
  for (const store::ObjectPtr& source : link.live_sources(transaction))
    kept.push_back({connectors::SourceSettings::of(*source->definition)});
  connectors::release_postgres_tables(link.settings(), link.name, kept);
  return true;
} catch (const InputError& error) {
  // The next read does it for the sources that are left.
  if (!link.live_sources(transaction).empty()) return true;
  host.warn("the slot " + link.name + " is no longer needed and holds the server's log back, but " +
            error.what() + "; run SELECT pg_drop_replication_slot('" + link.name + "'), DROP PUBLICATION " +
            link.name + " and DROP SCHEMA IF EXISTS " + link.name + " CASCADE there");
  if (link.away_since == 0) link.away_since = store::wall_clock();
  return store::wall_clock() - link.away_since > kPatienceWithDatabase;
}

}  // namespace

connectors::SourceSettings DatabaseLink::settings() const {
  const auto password = connector.settings.find("password");
  return {.uri = connector.uri, .password = password == connector.settings.end() ? "" : password->second};
}

std::vector<store::ObjectPtr> DatabaseLink::live_sources(const store::Transaction& transaction) const {
  std::vector<store::ObjectPtr> live;
  for (const store::ObjectId id : sources) {
    if (store::ObjectPtr source = id == kFormerSource ? nullptr : transaction.find(id);
        source && source->definition->is_source())
      live.push_back(std::move(source));
  }
  return live;
}

std::vector<DatabaseLink> database_links(const store::Transaction& transaction) {
  const std::string note = transaction.note(kLinksNote);
  return store::RecordReader(note).list([](store::RecordReader& item) {
    DatabaseLink link{item.text(), item.text(), {item.text()}};
    link.connector.settings["password"] = item.text();
    link.sources = item.list([](store::RecordReader& source) { return source.number(); });
    link.away_since = static_cast<store::Time>(item.number());
    return link;
  });
}

DatabaseLink link_of(Host& host, store::Transaction& transaction, store::ObjectId source) {
  std::vector<DatabaseLink> links = database_links(transaction);
  const auto link = std::ranges::find_if(
      links, [&](const DatabaseLink& each) { return std::ranges::count(each.sources, source) > 0; });
  check(link != links.end(), "a source of a database has no link");
  if (link->home == transaction.storage().project().home()) return *link;
  if (is_of_another_store(transaction, *link)) {
    host.warn("this store is a copy of " + link->home + ", which keeps the slot " + link->name +
              "; the copy makes its own");
    link->name = new_link_name(transaction, links, link->connector.uri);
    for (const store::ObjectPtr& each : link->live_sources(transaction)) forget_place(transaction, each->id);
  }
  link->home = transaction.storage().project().home();
  save_links(transaction, links);
  return *link;
}

void link_source(Host& host, store::Transaction& transaction, store::ObjectId source) {
  const store::ObjectPtr object = transaction.get(source);
  const auto settings = connectors::SourceSettings::of(*object->definition);
  std::vector<DatabaseLink> links = database_links(transaction);
  auto link =
      std::ranges::find(links, settings.uri, [](const DatabaseLink& each) { return each.connector.uri; });
  if (link == links.end()) {
    link = std::ranges::find_if(links, [&](const DatabaseLink& each) {
      return connectors::is_same_postgres_database(settings, each.settings(), each.name, host.surroundings());
    });
  }
  if (link == links.end())
    link = links.insert(
        link, {new_link_name(transaction, links, settings.uri), transaction.storage().project().home()});
  link->connector = *object->kind().connector();
  link->away_since = 0;
  if (std::ranges::count(link->sources, source) == 0) {
    for (DatabaseLink& other : links) std::ranges::replace(other.sources, source, kFormerSource);
    link->sources.push_back(source);
    forget_place(transaction, source);
  }
  save_links(transaction, links);
}

void release_dropped_sources(Host& host, store::Transaction& transaction) {
  std::vector<DatabaseLink> links;
  for (DatabaseLink& link : database_links(transaction)) {
    const std::vector<store::ObjectPtr> live = link.live_sources(transaction);
    const bool is_told = live.size() == link.sources.size() || host.surroundings().is_trial ||
                         is_of_another_store(transaction, link) || release(host, transaction, link);
    if (is_told) {
      link.sources.clear();
      for (const store::ObjectPtr& source : live) link.sources.push_back(source->id);
    }
    if (!link.sources.empty()) links.push_back(std::move(link));
  }
  save_links(transaction, links);
}

std::map<store::ObjectId, std::uint64_t> held_log_bytes(const store::Transaction& transaction) {
  std::map<store::ObjectId, std::uint64_t> held;
  for (const DatabaseLink& link : database_links(transaction)) {
    try {
      const auto bytes = link.live_sources(transaction).empty()
                             ? std::nullopt
                             : connectors::held_postgres_log(link.settings(), link.name);
      for (std::size_t i = 0; bytes && i < link.sources.size(); ++i) held[link.sources[i]] = *bytes;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a refresh says why.
    }
  }
  return held;
}

}  // namespace deltaic::streams
