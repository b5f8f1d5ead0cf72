#include "store/upkeep/verification.hpp"

#include "deltaic/error.hpp"
#include "store/rows/changelog.hpp"

#include "index/id_run.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/row_fetcher.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::store {
namespace {

/// What is wrong with the first damaged blob of some part, if it has one.
using Damage = std::optional<std::string>;

Damage damage_in(const Transaction& transaction, const Blob& blob) try {
  transaction.check_interrupt();
  // A blob that is in use remembers which of its pages were sound. A fresh one reads them again.
  if (blob.is_committed()) Blob(transaction.storage().blobs(), blob.ref()).read(0, blob.size());
  return std::nullopt;
} catch (const StoreError& error) {
  const std::string message = error.what();
  return message.substr(0, message.rfind("; restore"));
}

template <class Items, class BlobOf>
Damage damage_in(const Transaction& transaction, const Items& items, BlobOf blob_of) {
  for (const auto& item : items) {
    if (Damage damage = damage_in(transaction, blob_of(item))) return damage;
  }
  return std::nullopt;
}

Damage damage_in(const Transaction& transaction, const Index& index) {
  return damage_in(transaction, index.runs, [](const RunPtr& run) -> const Blob& { return *run->blob; });
}

/// A piece of history counts for the last change that needs it.
Damage damage_in(const Transaction& transaction, const Contents& contents, const Change& change) {
  std::vector<BlobPtr> blobs = change.blobs();
  for (const HistoryPiece& past : contents.history) {
    if (past.last_death == change.end.changed_rows) blobs.push_back(past.piece.blob);
  }
  return damage_in(transaction, blobs, [](const BlobPtr& blob) -> const Blob& { return *blob; });
}

Damage damage_in_rows(const Transaction& transaction, const Contents& contents) {
  if (Damage damage = damage_in(transaction, contents.dead)) return damage;
  if (Damage damage = damage_in(transaction, contents.origins)) return damage;
  return damage_in(transaction, contents.segments,
                   [](const Segment& segment) -> const Blob& { return *segment.piece.blob; });
}

Damage damage_in_any(const Transaction& transaction, const std::vector<Index>& indexes) {
  for (const Index& index : indexes) {
    if (Damage damage = damage_in(transaction, index)) return damage;
  }
  return std::nullopt;
}

Damage damage_in_state(const Transaction& transaction, const Progress& progress) {
  if (Damage damage = damage_in_any(transaction, progress.indexes)) return damage;
  return damage_in_any(transaction, progress.results);
}

bool follows_from_inputs(const Object& object) {
  return object.category() == Category::kMaterializedView && !object.kind().is_append_only();
}

std::string remedy_for(const Object& object) {
  return "; mend it with REFRESH " + (object.definition->is_source() ? "" : object.name() + " ") + "FULL";
}

void verify_blobs(const Transaction& transaction, const Object& object) {
  const Contents& contents = object.contents;
  const auto report = [&](const char* part, const Damage& damage, bool can_be_mended = true) {
    if (!damage) return;
    throw StoreError(std::string("in the ") + part + " of " + object.name() + ": " + *damage +
                     (can_be_mended ? remedy_for(object) : "; restore the store from a backup"));
  };
  report("rows", damage_in_rows(transaction, contents), follows_from_inputs(object));
  for (const RowIndex& index : contents.indexes) report("index", damage_in(transaction, index.entries));
  report("state", damage_in_state(transaction, object.progress));
  for (const Change& change : changes_since(transaction, object, contents.history_start))
    report("history", damage_in(transaction, contents, change));
}

/// Throws if a reader that is never rebuilt still needs changes from before this count of changed rows.
void check_is_not_needed(const Transaction& transaction, const Object& object, std::uint64_t below,
                         const std::string& damage) {
  for (const ObjectPtr& reader : transaction.readers_of(object.id)) {
    const auto is_behind = [&](const InputCursor& cursor) {
      return cursor.input == object.id && cursor.position.changed_rows < below;
    };
    if (!reader->kind().is_append_only() || std::ranges::none_of(reader->progress.cursors, is_behind))
      continue;
    throw StoreError(damage + "; " + reader->name() +
                     " needs what it held, so drop that first, or restore the store from a backup");
  }
}

Damage drop_damaged_history(Transaction& transaction, const Object& object) {
  const std::vector<Change> changes = changes_since(transaction, object, object.contents.history_start);
  Damage damage;
  auto last = changes.rbegin();
  while (last != changes.rend() && !(damage = damage_in(transaction, object.contents, *last))) ++last;
  if (!damage) return std::nullopt;
  const Version version = last->version;
  const auto kept = std::ranges::upper_bound(changes, version, {}, &Change::version);
  const Position start = std::prev(kept)->end;
  check_is_not_needed(transaction, object, start.changed_rows, *damage);
  transaction.edit_contents(object.id, [&](Contents& contents) {
    for (auto change = changes.begin(); change != kept; ++change) {
      if (change == changes.begin() || change->version != std::prev(change)->version)
        --contents.history_versions;
    }
    contents.history_start = start;
    contents.history_start_version = version;
  });
  return *damage + "; the history of " + object.name() + " now starts at version " + std::to_string(version);
}

/// It may also have entries of rows that are gone.
bool has_all_rows(const Transaction& transaction, const ObjectPtr& object, const RowIndex& index) {
  const Index rebuilt = index_rows(transaction, object, index.key);
  IdCursor wanted(rebuilt.runs, 0);
  RowFetcher rows(*object, {});
  for (IdCursor stored(index.entries.runs, 0); stored.valid(); stored.next()) {
    if (wanted.valid() && stored.entry() == wanted.entry()) {
      wanted.next();
    } else if (rows.find_live(stored.entry().id)) {
      return false;
    }
  }
  return !wanted.valid();
}

}  // namespace

void verify_object(const Transaction& transaction, const Object& object) {
  const Contents& contents = object.contents;
  verify_blobs(transaction, object);
  if (object.is_on_shards()) return;

  std::atomic<std::uint64_t> rows = 0;
  scan_rows(transaction, object, all_columns(object), {},
            [&](Worker /*worker*/, const Batch& batch) { rows += batch.size(); });
  if (rows != contents.rows) {
    throw StoreError(object.name() + " is damaged: it has " + std::to_string(rows) +
                     " rows, and should have " + std::to_string(contents.rows));
  }

  for (const RowIndex& index : contents.indexes) {
    if (contents.is_covered_by(index) &&
        !has_all_rows(transaction, std::make_shared<const Object>(object), index))
      throw StoreError(object.name() + " is damaged: its index does not match its rows");
  }
}

std::vector<std::string> drop_damaged_parts(Transaction& transaction, ObjectId id) {
  const ObjectPtr object = transaction.get(id);
  const Contents& contents = object->contents;
  const Damage in_rows = follows_from_inputs(*object) ? damage_in_rows(transaction, contents) : std::nullopt;
  if (in_rows) {
    check_is_not_needed(transaction, *object, UINT64_MAX, *in_rows);
    transaction.forget_rows(id);
    transaction.edit_progress(id, [](Progress& progress) { progress.fingerprint = 0; });
    return {*in_rows + "; " + object->name() + " is built again, without its history"};
  }
  std::vector<std::string> done;
  if (const Damage damage = drop_damaged_history(transaction, *object)) done.push_back(*damage);
  for (std::size_t i = 0; i < contents.indexes.size(); ++i) {
    const Damage damage = damage_in(transaction, contents.indexes[i].entries);
    if (!damage) continue;
    transaction.prepare_to_write();
    const Index entries = index_rows(transaction, object, contents.indexes[i].key);
    transaction.edit_contents(id, [&](Contents& mended) { mended.indexes[i].entries = entries; });
    done.push_back(*damage + "; the index of " + object->name() + " was built again");
  }
  if (const Damage damage = damage_in_any(transaction, object->progress.results)) {
    transaction.edit_progress(id, [](Progress& progress) {
      progress.results.clear();
      progress.fingerprint = 0;
    });
    done.push_back(*damage + "; the functions of " + object->name() + " are called again");
  }
  // Any other view drops its state when it is rebuilt.
  if (!object->kind().is_append_only()) return done;
  if (const Damage damage = damage_in_any(transaction, object->progress.indexes)) {
    transaction.edit_progress(id, [](Progress& progress) {
      progress.indexes.clear();
      progress.fingerprint = 0;
    });
    done.push_back(*damage + "; the state of " + object->name() + " is built again from its inputs");
  }
  return done;
}

}  // namespace deltaic::store
