// What the catalog does to the objects of a store that was moved, copied, or written in format 1.
#include "deltaic/error.hpp"
#include "store/catalog/catalog.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::store {
namespace {

Project::StoreTest twin_test(std::string identity) {
  return [identity = std::move(identity)](const std::filesystem::path& other) {
    try {
      return Catalog(other / kCatalogFile, false, {}).identity() == identity;
    } catch (const StoreError&) {
      return false;
    }
  };
}

}  // namespace

bool Catalog::adapt(Sqlite& sqlite, Object& object, bool is_format_1) const {
  if (is_format_1) upgrade_history(sqlite, object);
  if (object.kind().connector() == nullptr) return is_format_1;
  const Connector stored = *object.kind().connector();
  if (stored.home == project_.home()) return is_format_1;
  Connector connector = stored;
  if (connector.home.empty()) {
    const auto former = find_former_home(sqlite, connector.uri);
    connector = former ? Connector{.uri = stored.uri, .home = *former, .is_in_project = true}
                       : project_.connector(stored.uri);
    connector.settings = stored.settings;
    if (object.definition->is_source()) connector.former_uri = stored.uri;
  }
  using Use = Project::Use;
  const bool is_sink = object.category() == Category::kSink;
  const bool has_written = is_sink && object.progress.cursors.front().position != Position{};
  const Use use = has_written ? Use::kHasWritten : is_sink ? Use::kWillWrite : Use::kReads;
  project_.relocate(connector, use, twin_test(read_identity(sqlite)));
  if (connector == stored) return is_format_1;
  auto definition = std::make_shared<Definition>(*object.definition);
  *definition->kind.connector() = std::move(connector);
  object.definition = std::move(definition);
  return true;
}

/// Format 1 noted neither the size of history nor the last delete. It could let the history start inside a
/// change that it had removed.
void Catalog::upgrade_history(Sqlite& sqlite, Object& object) const {
  Contents& contents = object.contents;
  std::optional<Position> first;
  scan_changes(sqlite, object.id, contents.history_start.changed_rows, [&](const Change& change) {
    if (!first) first = change.start;
    contents.changelog_bytes += change.bytes();
    if (change.has_deletes()) contents.grows_since = change.end.changed_rows;
    return true;
  });
  if (!object.kind().is_append_only())
    contents.grows_since = std::max(contents.grows_since, contents.history_start.changed_rows);
  if (contents.timeline.has_dropped_rows) contents.history_start = first.value_or(contents.position);
}

void Catalog::scan_changes(Sqlite& sqlite, ObjectId object, std::uint64_t from,
                           const ChangeVisitor& visit) const {
  auto rows = sqlite.query("SELECT record FROM changes WHERE object = ? AND start >= ? ORDER BY start",
                           {object, from});
  while (rows.step() && visit(read_change(checked(rows.bytes(0), object), open_blob_))) {
  }
}

std::optional<std::filesystem::path> Catalog::find_former_home(Sqlite& sqlite,
                                                               const std::string& path) const {
  return project_.former_home(path, twin_test(read_identity(sqlite)));
}

}  // namespace deltaic::store
