// What lets a shard's commit wait for the head's: it can be taken back, and an old writer cannot make one.
//
// The record of what a commit replaced has the sequence, version, next object id and epoch before it, and
// then each object that it changed: the id, and the two records that it had, if any.
#include "deltaic/error.hpp"
#include "store/catalog/catalog.hpp"

namespace deltaic::store {
namespace {

constexpr std::uint64_t kTermRow = 1;
constexpr std::uint64_t kReplacedRow = 2;

}  // namespace

std::uint64_t Catalog::term() { return RecordReader(counter(kTermRow)).number(); }

void Catalog::begin_term(std::uint64_t term, std::atomic<bool>& in_doubt) {
  const std::lock_guard lock(mutex_);
  term_ = term;
  RecordWriter record;
  record.number(term);
  write_durably(in_doubt, [&] {
    sqlite_.run("REPLACE INTO counters VALUES (?, ?)", {kTermRow}, with_checksum(record.finish(), kTermRow));
  });
}

void Catalog::check_term() {
  auto row = sqlite_.query("SELECT record FROM counters WHERE id = ?", {kTermRow});
  if (row.step() && RecordReader(checked(row.bytes(0), kTermRow)).number() > term_)
    throw StoreError(sqlite_.file().parent_path().string() +
                     " has a later writer, so this one is fenced off");
}

void Catalog::note_replaced(const Snapshot& before, const Snapshot& after) {
  std::vector<std::pair<ObjectId, ObjectPtr>> replaced;
  after.objects.for_each_change(before.objects, [&](const ObjectPtr& old, const ObjectPtr& now) {
    replaced.emplace_back((old ? old : now)->id, old);
  });
  RecordWriter out;
  for (const std::uint64_t number : {before.sequence, before.version, before.next_object_id, before.epoch})
    out.number(number);
  out.list(replaced, [](RecordWriter& item, const auto& object) {
    item.number(object.first);
    if (!object.second) return;
    item.bytes(definition_record(*object.second));
    item.bytes(state_record(*object.second));
  });
  sqlite_.run("REPLACE INTO head VALUES (?, ?)", {kReplacedRow}, with_checksum(out.finish(), kReplacedRow));
}

SnapshotPtr Catalog::before_epoch(const Snapshot& newest) {
  const std::lock_guard lock(mutex_);
  auto row = sqlite_.query("SELECT record FROM head WHERE id = ?", {kReplacedRow});
  if (!row.step()) return nullptr;
  RecordReader in(checked(row.bytes(0), kReplacedRow));
  Snapshot before{in.number(), in.number(), in.number(), newest.objects, false, in.number()};
  if (before.sequence + 1 != newest.sequence) return nullptr;
  in.list([&](RecordReader& item) {
    const ObjectId id = item.number();
    const std::string_view definition = item.bytes();
    definition.empty() ? before.objects.erase(id)
                       : before.objects.put(std::make_shared<const Object>(
                             read_object(id, definition, item.bytes(), open_blob_)));
    return id;
  });
  return std::make_shared<const Snapshot>(std::move(before));
}

void Catalog::go_back(const Snapshot& newest, const Snapshot& earlier, std::atomic<bool>& in_doubt) {
  std::set<std::uint64_t> unused;
  for (const Garbage& later : garbage()) {
    for (std::size_t i = 0; later.sequence > earlier.sequence && i < later.blobs.size(); ++i)
      unused.insert(later.blobs[i].id);
  }
  const std::lock_guard lock(mutex_);
  write_durably(in_doubt, [&] {
    newest.objects.for_each_change(earlier.objects, [&](const ObjectPtr& old, const ObjectPtr& now) {
      const ObjectId id = (old ? old : now)->id;
      const Contents none;
      const Contents& kept = old ? old->contents : none;
      for (const BlobPtr& blob : now ? blobs_of(*now) : std::vector<BlobPtr>()) unused.insert(blob->ref().id);
      std::vector<BlobPtr> used = old ? blobs_of(*old) : std::vector<BlobPtr>();
      scan_changes(sqlite_, id, kept.history_start.changed_rows, [&](const Change& change) {
        for (const BlobPtr& blob : change.blobs()) {
          unused.insert(blob->ref().id);
          if (change.start.changed_rows < kept.position.changed_rows) used.push_back(blob);
        }
        return true;
      });
      for (const BlobPtr& blob : used) unused.erase(blob->ref().id);
      sqlite_.run("DELETE FROM changes WHERE object = ? AND start >= ?", {id, kept.position.changed_rows});
    });
    for (const std::uint64_t id : unused) sqlite_.run("DELETE FROM blobs WHERE id = ?", {id});
    sqlite_.run("DELETE FROM garbage WHERE id > ?", {earlier.sequence});
    sqlite_.run("DELETE FROM head WHERE id = ?", {kReplacedRow});
    Head head = read_head(sqlite_);
    // No commit's number is given twice, as readers know a snapshot by it.
    ++head.sequence;
    head.version = earlier.version;
    head.objects = earlier.objects.size();
    head.checksums = sum_with(write_objects(newest, earlier));
    head.epoch = earlier.epoch;
    head.write(sqlite_);
  });
}

}  // namespace deltaic::store
