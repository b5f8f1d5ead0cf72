#include "store/upkeep/committer.hpp"

#include "base/check.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/row_index.hpp"
#include "store/upkeep/compaction.hpp"
#include "store/upkeep/index_merger.hpp"

namespace deltaic::store {
namespace {

constexpr std::uint64_t kAllHistory = std::numeric_limits<std::int64_t>::max();

/// How a view is planned is not part of what it means.
bool differ_for_users(const Definition& before, Definition after) {
  after.plan_notes = before.plan_notes;
  after.dependencies = before.dependencies;
  after.implied_key = before.implied_key;
  after.probed = before.probed;
  return before != after;
}

bool is_new_version(const Object* before, const Object& after) {
  if (after.kind().is<Note>() || after.kind().is<FailedRun>()) return false;
  if (before == nullptr || before->contents.position != after.contents.position) return true;
  return before->definition != after.definition && differ_for_users(*before->definition, *after.definition);
}

/// A shared index goes with its last user.
void release_indexes(Transaction& transaction) {
  std::set<SharedIndex> unused;
  transaction.objects().for_each_change(
      transaction.base().objects, [&](const ObjectPtr& old, const ObjectPtr& now) {
        if (old && (!now || old->definition != now->definition))
          unused.insert(old->definition->probed.begin(), old->definition->probed.end());
        // Its view may have come and gone within the transaction.
        for (std::size_t i = 0; now && i < now->contents.indexes.size(); ++i) {
          const RowIndex& index = now->contents.indexes[i];
          if (index.is_shared && !(old && is_shared(*old, index.key))) unused.insert({now->id, index.key});
        }
      });
  for (const SharedIndex& index : unused) release_index(transaction, index);
}

class CommitBuilder {
 public:
  CommitBuilder(const Transaction& transaction, std::span<const RewrittenChange> rewritten,
                BackgroundUpkeep& background, Commit& commit)
      : transaction_(transaction),
        rewritten_(rewritten),
        storage_(transaction.storage()),
        background_(background),
        commit_(commit) {}

  bool makes_version() const { return makes_version_; }

  void drop(const Object& object) {
    makes_version_ |= !object.kind().is<FailedRun>();
    release_history(object, object.contents.position.changed_rows);
    commit_.garbage.history.push_back({object.id, kAllHistory});
    exchange_blobs(blobs_of(object), {});
  }

  /// `before` is null for a new object.
  void change(const Object* before, Object& object) {
    if (is_new_version(before, object)) {
      makes_version_ = true;
      object.version = version_;
      const auto shown = [](const Column& column) { return std::tie(column.name, column.type); };
      if (before != nullptr && before->definition != object.definition &&
          (before->definition->name != object.definition->name ||
           before->contents.layout() != object.contents.layout() ||
           !std::ranges::equal(before->definition->columns, object.definition->columns, {}, shown, shown)))
        object.reshaped = version_;
    }
    const Position start = before == nullptr ? Position{} : before->contents.position;
    if (before != nullptr) trim_history(*before, object);
    log_changes(object);
    rewrite_changes(object);
    compact_some(transaction_, background_, object,
                 object.contents.position.changed_rows - start.changed_rows);
    merge_due_runs(object, storage_.blobs(), background_);
    exchange_blobs(before == nullptr ? std::vector<BlobPtr>() : blobs_of(*before), blobs_of(object));
  }

 private:
  void log_changes(Object& object) {
    Contents& contents = object.contents;
    if (contents.uncommitted.empty()) return;
    for (const auto& [start, uncommitted] : contents.uncommitted) {
      Change& change = commit_.changes.emplace_back(object.id, *uncommitted).second;
      change.version = version_;
      change.microseconds_since_epoch = now_;
      for (const BlobPtr& blob : change.blobs()) save(blob);
      contents.changelog_bytes += change.bytes();
    }
    contents.uncommitted = {};
    ++contents.history_versions;
  }

  void rewrite_changes(Object& object) {
    for (const auto& [id, before, after] : rewritten_) {
      if (id != object.id || before.start.changed_rows < object.contents.history_start.changed_rows) continue;
      for (const Piece& piece : before.taken) commit_.garbage.blobs.push_back(piece.blob->ref());
      for (const Piece& piece : after.taken) save(piece.blob);
      object.contents.changelog_bytes += after.bytes() - before.bytes();
      commit_.rewritten_changes.emplace_back(id, after);
    }
  }

  void trim_history(const Object& before, Object& object) {
    const std::uint64_t committed_end = before.contents.position.changed_rows;
    if (object.contents.history_start == before.contents.history_start)
      apply_retention(object, committed_end);
    if (object.contents.history_start == before.contents.history_start) return;
    const std::uint64_t start = object.contents.history_start.changed_rows;
    object.contents.changelog_bytes =
        before.contents.changelog_bytes - release_history(before, std::min(start, committed_end));
    commit_.garbage.history.push_back({object.id, start});
    drop_old_history(object.contents);
  }

  /// Whether an insert-only view, which cannot be rebuilt, has yet to read some of these changes.
  bool is_held(ObjectId id, std::uint64_t committed_end) const {
    const auto is_behind = [&](const InputCursor& cursor) {
      return cursor.input == id && cursor.position.changed_rows < committed_end;
    };
    const Objects& objects = transaction_.base().objects;
    return std::ranges::any_of(objects.readers_of(id), [&](ObjectId reader_id) {
      const ObjectPtr reader = objects.find(reader_id);
      return reader->kind().is_append_only() && std::ranges::any_of(reader->progress.cursors, is_behind);
    });
  }

  /// Moves the start of the history past whole versions. The one being committed always stays.
  void apply_retention(Object& object, std::uint64_t committed_end) {
    const Kind& kind = object.definition->kind;
    if ((!kind.history().versions && !kind.history().microseconds) || is_held(object.id, committed_end))
      return;
    Contents& contents = object.contents;
    const std::uint64_t coming = contents.uncommitted.empty() ? 0 : 1;
    Version trimming = 0;
    const auto trim = [&](const Change& change) {
      if (change.version != trimming) {
        const bool too_many =
            contents.history_versions + coming > kind.history().versions.value_or(kAllHistory);
        const bool too_old =
            change.microseconds_since_epoch + kind.history().microseconds.value_or(now_) < now_;
        if (!too_many && !too_old) return false;
        trimming = change.version;
        --contents.history_versions;
      }
      contents.history_start = change.end;
      contents.history_start_version = change.version;
      for (const Change::Move& move : change.moves) contents.shares[move.shard].history_start = move.end;
      return true;
    };
    storage_.journal().visit_changes(object.id, contents.history_start.changed_rows, committed_end, trim);
  }

  /// Releases the blobs of the changes below a position, and returns their size.
  std::uint64_t release_history(const Object& object, std::uint64_t below) {
    std::uint64_t bytes = 0;
    const auto release = [&](const Change& change) {
      for (const BlobPtr& blob : change.blobs()) commit_.garbage.blobs.push_back(blob->ref());
      bytes += change.bytes();
      return true;
    };
    storage_.journal().visit_changes(object.id, object.contents.history_start.changed_rows, below, release);
    return bytes;
  }

  void exchange_blobs(std::vector<BlobPtr> before, std::vector<BlobPtr> after) {
    const auto id = [](const BlobPtr& blob) { return blob->ref().id; };
    for (std::vector<BlobPtr>* blobs : {&before, &after}) {
      std::ranges::sort(*blobs, {}, id);
      blobs->erase(std::ranges::unique(*blobs, {}, id).begin(), blobs->end());
    }
    for (const BlobPtr& blob : after) {
      if (!blob->is_committed()) save(blob);
    }
    for (const BlobPtr& blob : before) {
      if (!std::ranges::binary_search(after, id(blob), {}, id)) commit_.garbage.blobs.push_back(blob->ref());
    }
  }

  void save(const BlobPtr& blob) {
    check(blob->ref().id < ScratchFolder::kFirstId, "a scratch blob was about to be committed");
    commit_.new_blobs.push_back(blob);
  }

  const Transaction& transaction_;
  std::span<const RewrittenChange> rewritten_;
  Storage& storage_;
  BackgroundUpkeep& background_;
  Commit& commit_;
  Version version_ = transaction_.base().version + 1;
  std::uint64_t now_ = wall_clock();
  bool makes_version_ = false;
};

}  // namespace

Journal::Ticket Committer::stage(Transaction& transaction, std::span<const RewrittenChange> rewritten) {
  transaction.prepare_to_write();
  release_indexes(transaction);
  Snapshot after = *transaction.savepoint();
  Commit commit{.refreshes = transaction.take_refreshes()};
  background_.install_finished(after);
  CommitBuilder builder(transaction, rewritten, background_, commit);
  Objects(after.objects)
      .for_each_change(transaction.base().objects, [&](const ObjectPtr& old, const ObjectPtr& now) {
        if (!now) return builder.drop(*old);
        const auto changed = std::make_shared<Object>(*now);
        builder.change(old.get(), *changed);
        after.objects.put(changed);
      });

  commit.garbage.sequence = ++after.sequence;
  after.needs_upgrade = false;
  if (builder.makes_version()) ++after.version;
  for (RefreshEntry& entry : commit.refreshes) {
    entry.version = after.version;
    entry.microseconds_since_epoch = wall_clock();
  }
  // Ascending ids append to SQLite's tree.
  std::ranges::sort(commit.new_blobs, {}, [](const BlobPtr& blob) { return blob->ref().id; });
  commit.after = std::make_shared<const Snapshot>(std::move(after));
  commit.next_blob_id = storage_.blobs().next_id();

  transaction.check_interrupt();
  transaction.check_reads();
  storage_.become_writer(transaction.client());
  Journal::Ticket ticket = storage_.journal().stage(transaction.lease(), std::move(commit));
  background_.start_deferred();
  return ticket;
}

void Committer::settle(Client& client) {
  Journal& journal = storage_.journal();
  journal.drain();
  if (!journal.is_writer() || journal.is_in_doubt() || journal.lease(false).snapshot->needs_upgrade) return;
  const auto commit_upkeep = [&] {
    Transaction nothing(storage_, client);
    journal.await(stage(nothing));
  };
  while (background_.wait()) commit_upkeep();
  if (journal.hasten_collection()) commit_upkeep();
  journal.finish_removing();
}

}  // namespace deltaic::store
