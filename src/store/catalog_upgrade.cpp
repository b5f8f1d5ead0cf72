// What the catalog does to the objects of a store that was moved, copied, or written in format 1.
#include "deltaic/error.hpp"
#include "store/catalog.hpp"
#include "store/storage.hpp"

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

void Catalog::adapt(Object& object, bool is_format_1) {
  if (is_format_1) {
    upgrade_history(object);
    adapted_.insert(object.id);
  }
  std::optional<Connector> connector = object.definition->options.connector;
  if (!connector || connector->home == project_.home()) return;
  const Connector stored = *connector;
  if (connector->home.empty()) {
    const auto former = find_former_home(connector->uri);
    connector = former ? Connector{.uri = stored.uri, .home = *former, .is_in_project = true}
                       : project_.connector(stored.uri);
    connector->settings = stored.settings;
    if (object.definition->is_source()) connector->former_uri = stored.uri;
  }
  using Use = Project::Use;
  const bool is_sink = object.kind() == ObjectKind::kSink;
  const bool has_written = is_sink && object.progress.cursors.front().position != Position{};
  project_.relocate(*connector,
                    has_written ? Use::kHasWritten
                    : is_sink   ? Use::kWillWrite
                                : Use::kReads,
                    twin_test(read_identity()));
  if (*connector == stored) return;
  auto definition = std::make_shared<Definition>(*object.definition);
  definition->options.connector = std::move(connector);
  object.definition = std::move(definition);
  adapted_.insert(object.id);
}

/// Format 1 noted neither the size of history nor the last delete. It could let the history start inside a
/// change that it had removed.
void Catalog::upgrade_history(Object& object) {
  Contents& contents = object.contents;
  std::optional<Position> first;
  scan_changes(object.id, contents.history_start.changed_rows, [&](const Change& change) {
    if (!first) first = change.start;
    for (const Piece& piece : change.deleted) contents.history_bytes += piece.blob->size();
    if (!change.deleted.empty()) contents.grows_since = change.end.changed_rows;
    return true;
  });
  if (!object.definition->options.append_only)
    contents.grows_since = std::max(contents.grows_since, contents.history_start.changed_rows);
  if (contents.timeline.has_dropped_rows) contents.history_start = first.value_or(contents.position);
}

void Catalog::scan_changes(ObjectId object, std::uint64_t from, const ChangeVisitor& visit) {
  auto rows = sqlite_.query("SELECT record FROM changes WHERE object = ? AND start >= ? ORDER BY start",
                            {object, from});
  while (rows.step() && visit(read_change(checked(rows.bytes(0), object), open_blob_))) {
  }
}

std::optional<std::filesystem::path> Catalog::former_home(const std::string& path) {
  const std::lock_guard lock(mutex_);
  return find_former_home(path);
}

std::optional<std::filesystem::path> Catalog::find_former_home(const std::string& path) {
  return project_.former_home(path, twin_test(read_identity()));
}

}  // namespace deltaic::store
