#include "store/upkeep/committer.hpp"

#include <unordered_set>

#include "base/check.hpp"
#include "store/upkeep/compaction.hpp"
#include "store/rows/event_time.hpp"
#include "store/upkeep/index_merger.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::store {
namespace {

constexpr std::uint64_t kAllHistory = std::numeric_limits<std::int64_t>::max();

/// How a view is planned is not part of what it means.
bool differ_for_users(const Definition& before, Definition after) {
  after.plan_notes = before.plan_notes;
  after.dependencies = before.dependencies;
  return before != after;
}

bool is_new_version(const Object* before, const Object& after) {
  if (after.kind() == ObjectKind::kNote) return false;
  if (before == nullptr || before->contents.position != after.contents.position) return true;
  return before->definition != after.definition && differ_for_users(*before->definition, *after.definition);
}

class CommitBuilder {
 public:
  CommitBuilder(Storage& storage, BackgroundUpkeep& background, Catalog::Commit& commit)
      : storage_(storage), background_(background), commit_(commit), version_(commit.before.version + 1) {}

  bool makes_version() const { return makes_version_; }

  void drop(const Object& object) {
    makes_version_ = true;
    release_history(object, object.contents.position.changed_rows);
    commit_.garbage.history.push_back({object.id, kAllHistory});
    exchange_blobs(blobs_of(object), {});
  }

  /// `before` is null for a new object.
  void change(const Object* before, Object& object) {
    if (is_new_version(before, object)) {
      makes_version_ = true;
      object.version = version_;
    }
    const Position start = before == nullptr ? Position{} : before->contents.position;
    if (before != nullptr) trim_history(*before, object);
    log_changes(object);
    compact_some(storage_, background_, object, object.contents.position.changed_rows - start.changed_rows);
    merge_due_runs(object, storage_.committed_blobs(), background_);
    exchange_blobs(before == nullptr ? std::vector<BlobPtr>() : blobs_of(*before), blobs_of(object));
  }

 private:
  void log_changes(Object& object) {
    Contents& contents = object.contents;
    if (contents.uncommitted.empty()) return;
    for (const auto& uncommitted : contents.uncommitted) {
      Change& change = commit_.changes.emplace_back(object.id, *uncommitted).second;
      change.version = version_;
      change.microseconds_since_epoch = now_;
      for (const Piece& piece : change.deleted) {
        save(piece.blob);
        contents.history_bytes += piece.blob->size();
      }
    }
    contents.uncommitted.clear();
    ++contents.history_versions;
  }

  void trim_history(const Object& before, Object& object) {
    const std::uint64_t committed_end = before.contents.position.changed_rows;
    if (object.contents.history_start == before.contents.history_start)
      apply_retention(object, committed_end);
    if (object.contents.history_start == before.contents.history_start) return;
    const std::uint64_t start = object.contents.history_start.changed_rows;
    object.contents.history_bytes =
        before.contents.history_bytes - release_history(before, std::min(start, committed_end));
    commit_.garbage.history.push_back({object.id, start});
  }

  /// Whether an insert-only view, which cannot be rebuilt, has yet to read some of these changes.
  bool is_held(ObjectId id, std::uint64_t committed_end) const {
    const auto is_behind = [&](const InputCursor& cursor) {
      return cursor.input == id && cursor.position.changed_rows < committed_end;
    };
    return std::ranges::any_of(commit_.before.objects, [&](const auto& reader) {
      return reader.second->definition->options.append_only &&
             std::ranges::any_of(reader.second->progress.cursors, is_behind);
    });
  }

  /// Moves the start of the history past whole versions. The one being committed always stays.
  void apply_retention(Object& object, std::uint64_t committed_end) {
    const Options& options = object.definition->options;
    if ((!options.retain_versions && !options.retain_microseconds) || is_held(object.id, committed_end))
      return;
    Contents& contents = object.contents;
    const std::uint64_t coming = contents.uncommitted.empty() ? 0 : 1;
    Version trimming = 0;
    const auto trim = [&](const Change& change) {
      if (change.version != trimming) {
        const bool too_many =
            contents.history_versions + coming > options.retain_versions.value_or(kAllHistory);
        const bool too_old =
            change.microseconds_since_epoch + options.retain_microseconds.value_or(now_) < now_;
        if (!too_many && !too_old) return false;
        trimming = change.version;
        --contents.history_versions;
      }
      contents.history_start = change.end;
      contents.history_start_version = change.version;
      return true;
    };
    storage_.catalog()->visit_changes(object.id, contents.history_start.changed_rows, committed_end, trim);
  }

  /// Releases the deleted rows of the changes below a position, and returns their size.
  std::uint64_t release_history(const Object& object, std::uint64_t below) {
    std::uint64_t bytes = 0;
    const auto release = [&](const Change& change) {
      for (const Piece& piece : change.deleted)
        bytes += commit_.garbage.blobs.emplace_back(piece.blob->ref()).size;
      return true;
    };
    storage_.catalog()->visit_changes(object.id, object.contents.history_start.changed_rows, below, release);
    return bytes;
  }

  void exchange_blobs(const std::vector<BlobPtr>& before, const std::vector<BlobPtr>& after) {
    std::unordered_set<std::uint64_t> seen;
    seen.reserve(after.size());
    for (const BlobPtr& blob : after) {
      if (seen.insert(blob->ref().id).second && !blob->is_committed()) save(blob);
    }
    for (const BlobPtr& blob : before) {
      if (seen.insert(blob->ref().id).second) commit_.garbage.blobs.push_back(blob->ref());
    }
  }

  void save(const BlobPtr& blob) {
    check(blob->ref().id < ScratchFolder::kFirstId, "a scratch blob was about to be committed");
    commit_.new_blobs.push_back(blob);
  }

  Storage& storage_;
  BackgroundUpkeep& background_;
  Catalog::Commit& commit_;
  Version version_;
  std::uint64_t now_ = wall_clock();
  bool makes_version_ = false;
};

}  // namespace

void prepare_commit(Storage& storage, BackgroundUpkeep& background, Snapshot& after,
                    Catalog::Commit& commit) {
  const Snapshot& before = commit.before;
  background.install_finished(after);
  CommitBuilder builder(storage, background, commit);
  for (const auto& [id, object] : before.objects) {
    if (!after.objects.contains(id)) builder.drop(*object);
  }
  for (auto& [id, object] : after.objects) {
    const auto found = before.objects.find(id);
    const Object* old = found == before.objects.end() ? nullptr : found->second.get();
    if (old == object.get()) continue;
    auto changed = std::make_shared<Object>(*object);
    builder.change(old, *changed);
    object = std::move(changed);
  }
  commit.garbage.sequence = ++after.sequence;
  if (builder.makes_version()) ++after.version;
  for (RefreshEntry& entry : commit.refreshes) {
    entry.version = after.version;
    entry.microseconds_since_epoch = wall_clock();
  }
  // Ascending ids append to SQLite's tree.
  std::ranges::sort(commit.new_blobs, {}, [](const BlobPtr& blob) { return blob->ref().id; });
}

std::vector<BlobPtr> blobs_of(const Object& object) {
  std::vector<BlobPtr> blobs;
  for (const Segment& segment : object.contents.segments) blobs.push_back(segment.piece.blob);
  for_each_index(object, [&](const Index& index) {
    for (const RunPtr& run : index.runs) blobs.push_back(run->blob);
  });
  return blobs;
}

}  // namespace deltaic::store
