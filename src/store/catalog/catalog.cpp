#include "store/catalog/catalog.hpp"

#include <duckdb/common/types/uuid.hpp>

#include "base/hash.hpp"
#include "base/varint.hpp"
#include "deltaic/error.hpp"
#include "store/files/record.hpp"

namespace deltaic::store {
namespace {

/// "DLTC"
constexpr std::uint64_t kApplicationId = 0x444C5443;
constexpr std::uint64_t kRefreshesKept = 1000;
/// The log is copied into the catalog at this length, on a thread of its own, for which the next commit
/// waits. A write is often followed at once by a refresh, so one after a refresh is preferred.
constexpr std::uint64_t kLogPages = 1000;
constexpr std::uint64_t kLogPagesAfterRefresh = 900;

constexpr const char* kTables = R"(
  CREATE TABLE head (id INTEGER PRIMARY KEY, record BLOB);
  CREATE TABLE definitions (id INTEGER PRIMARY KEY, record BLOB);
  CREATE TABLE states (id INTEGER PRIMARY KEY, record BLOB);
  CREATE TABLE changes (object INTEGER, start INTEGER, record BLOB, PRIMARY KEY (object, start)) WITHOUT ROWID;
  CREATE TABLE blobs (id INTEGER PRIMARY KEY, record BLOB);
  CREATE TABLE garbage (id INTEGER PRIMARY KEY, record BLOB);
  CREATE TABLE refreshes (id INTEGER PRIMARY KEY, record BLOB);
)";

constexpr const char* kTablesSinceFormat2 = "CREATE TABLE counters (id INTEGER PRIMARY KEY, record BLOB);";

std::uint64_t checksum(std::string_view record, std::uint64_t key) {
  return XXH3_64bits_withSeed(record.data(), record.size(), key);
}

std::uint64_t checksum_in(std::string_view row) {
  return load<std::uint64_t>(row.data() + row.size() - sizeof(std::uint64_t));
}

/// Rolls back unless it is told to commit.
class SqliteTransaction {
 public:
  SqliteTransaction(Sqlite& sqlite, const char* begin) : sqlite_(sqlite) { sqlite.run(begin); }
  SqliteTransaction(const SqliteTransaction&) = delete;
  SqliteTransaction& operator=(const SqliteTransaction&) = delete;
  ~SqliteTransaction() { sqlite_.roll_back(); }

  void commit() { sqlite_.run("COMMIT"); }

 private:
  Sqlite& sqlite_;
};

std::uint64_t read_number(Sqlite& sqlite, const char* sql) {
  auto query = sqlite.query(sql);
  return query.step() ? query.number(0) : 0;
}

}  // namespace

std::string Catalog::with_checksum(std::string_view record, std::uint64_t key) {
  std::string row(record.size() + sizeof(std::uint64_t), '\0');
  put(row.data() + record.copy(row.data(), record.size()), checksum(record, key));
  return row;
}

void Catalog::write_new_identity(Sqlite& sqlite) {
  sqlite.run("REPLACE INTO head VALUES (1, ?)", {},
             with_checksum(duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID()), 1));
}

void Catalog::Head::write(Sqlite& sqlite) const {
  RecordWriter out;
  for (const auto number :
       {sequence, version, next_object_id, next_blob_id, objects, refreshes, checksums, format, epoch}) {
    out.number(number);
  }
  sqlite.run("REPLACE INTO head VALUES (0, ?)", {}, with_checksum(out.finish(), 0));
}

/// A connection for one read: the first if it is free and `is_short`, and otherwise a spare.
class Catalog::Reader {
 public:
  explicit Reader(Catalog& catalog, bool is_short = true)
      : catalog_(catalog), lock_(catalog.mutex_, std::defer_lock) {
    if (is_short && lock_.try_lock()) return;
    const std::lock_guard spares(catalog.spares_mutex_);
    const std::filesystem::path& file = catalog.file_.file();
    if (!catalog.spares_.empty()) {
      spare_ = std::move(catalog.spares_.back());
      catalog.spares_.pop_back();
    } else if (std::error_code absent;
               catalog.is_in_place() && std::filesystem::exists(file.string() + "-wal", absent)) {
      spare_ = std::make_unique<Sqlite>(file, false);
    } else {
      // Only the first can still read files that were removed.
      lock_.lock();
    }
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    if (!spare_) return;
    const std::lock_guard spares(catalog_.spares_mutex_);
    catalog_.spares_.push_back(std::move(spare_));
  }

  Sqlite& operator*() const { return spare_ ? *spare_ : catalog_.sqlite_; }
  Sqlite* operator->() const { return &**this; }

 private:
  Catalog& catalog_;
  std::unique_lock<std::mutex> lock_;
  std::unique_ptr<Sqlite> spare_;
};

Catalog::Catalog(const std::filesystem::path& file, bool create, BlobOpener open_blob)
    : sqlite_(file, create), file_(file, ""), open_blob_(std::move(open_blob)), project_(file.parent_path()) {
  is_initialized();
  file_.start();
  sqlite_.run_script(
      "PRAGMA secure_delete = OFF; PRAGMA cache_size = -16384; PRAGMA journal_size_limit = 16777216");
}

bool Catalog::is_initialized() {
  const std::lock_guard lock(mutex_);
  const SqliteTransaction reading(sqlite_, "BEGIN");
  if (read_number(sqlite_, "SELECT count(*) FROM sqlite_schema") == 0) return false;
  if (read_number(sqlite_, "PRAGMA application_id") != kApplicationId) {
    throw StoreError(sqlite_.file().string() + " is not the catalog of a Deltaic store");
  }
  if (const std::uint64_t format = read_number(sqlite_, "PRAGMA user_version"); format > kFormat) {
    throw StoreError(sqlite_.file().string() + " has format " + std::to_string(format) +
                     ", and this release reads only up to " + std::to_string(kFormat) + "; upgrade Deltaic");
  }
  sqlite_.keep_locks();
  return true;
}

void Catalog::initialize() {
  const std::lock_guard lock(mutex_);
  sqlite_.run_script("PRAGMA journal_mode = WAL");
  SqliteTransaction transaction(sqlite_, "BEGIN IMMEDIATE");
  sqlite_.run_script("PRAGMA application_id = " + std::to_string(kApplicationId) +
                     "; PRAGMA user_version = " + std::to_string(kFormat) + ";" + kTables +
                     kTablesSinceFormat2);
  Head{}.write(sqlite_);
  write_new_identity(sqlite_);
  transaction.commit();
  sqlite_.keep_locks();
  file_.start();
}

SnapshotPtr Catalog::load(const SnapshotPtr& known) {
  const std::lock_guard lock(mutex_);
  const SqliteTransaction reading(sqlite_, "BEGIN");
  const Head head = read_head(sqlite_);
  if (known && head.sequence == known->sequence) return known;
  Stored stored;
  SnapshotPtr snapshot = read_snapshot(sqlite_, head, known.get(), stored);
  stored_ = std::move(stored);
  return snapshot;
}

Catalog::Head Catalog::read_head(Sqlite& sqlite) const {
  auto query = sqlite.query("SELECT record FROM head WHERE id = 0");
  if (!query.step()) fail_as_damaged("its head is missing");
  RecordReader in(checked(query.bytes(0), 0));
  return {in.number(), in.number(), in.number(), in.number(), in.number(),
          in.number(), in.number(), in.number(), in.number()};
}

SnapshotPtr Catalog::read_snapshot(Sqlite& sqlite, const Head& head, const Snapshot* known,
                                   Stored& stored) const {
  Snapshot snapshot{head.sequence,          head.version,
                    head.next_object_id,    known != nullptr ? known->objects : Objects(),
                    head.format != kFormat, head.epoch};
  auto rows = sqlite.query("SELECT id, d.record, s.record FROM definitions d JOIN states s USING (id)");
  while (rows.step()) {
    const ObjectId id = rows.number(0);
    const std::string_view definition = checked(rows.bytes(1), id);
    const std::string_view state = checked(rows.bytes(2), id);
    const auto checksums = stored.checksums[id] = {checksum_in(rows.bytes(1)), checksum_in(rows.bytes(2))};
    stored.sum += checksums.first + checksums.second;
    const ObjectPtr old =
        known != nullptr && !stored_.adapted.contains(id) ? known->objects.find(id) : nullptr;
    if (old && stored_.checksums.at(id) == checksums) continue;
    Object object = read_object(id, definition, state, open_blob_);
    if (old && stored_.checksums.at(id).first == checksums.first) object.definition = old->definition;
    if (adapt(sqlite, object, snapshot.needs_upgrade)) stored.adapted.insert(id);
    snapshot.objects.put(std::make_shared<const Object>(std::move(object)));
  }
  for (const auto& [id, object] : Objects(snapshot.objects)) {
    if (!stored.checksums.contains(id)) snapshot.objects.erase(id);
  }
  if (snapshot.objects.size() != head.objects) fail_as_damaged("an object is missing");
  if (stored.sum != head.checksums) fail_as_damaged("an object is not of its last commit");
  return std::make_shared<const Snapshot>(std::move(snapshot));
}

std::uint64_t Catalog::sequence() { return read_head(*Reader(*this)).sequence; }

std::uint64_t Catalog::next_blob_id() { return read_head(*Reader(*this)).next_blob_id; }

std::string Catalog::identity() { return read_identity(*Reader(*this)); }

std::optional<std::filesystem::path> Catalog::former_home(const std::string& path) {
  return find_former_home(*Reader(*this), path);
}

std::string Catalog::read_identity(Sqlite& sqlite) const {
  auto row = sqlite.query("SELECT record FROM head WHERE id = 1");
  if (!row.step()) fail_as_damaged("its identity is missing");
  return std::string(checked(row.bytes(0), 1));
}

void Catalog::renew_identity() {
  const std::lock_guard lock(mutex_);
  write_new_identity(sqlite_);
  sqlite_.run_script("PRAGMA wal_checkpoint(TRUNCATE)");
}

std::deque<Garbage> Catalog::garbage() {
  const Reader sqlite(*this);
  std::deque<Garbage> result;
  auto rows = sqlite->query("SELECT id, record FROM garbage ORDER BY id");
  while (rows.step()) result.push_back(read_garbage(checked(rows.bytes(1), rows.number(0))));
  return result;
}

std::string Catalog::blob_record(std::uint64_t id) {
  const Reader sqlite(*this);
  auto row = sqlite->query("SELECT record FROM blobs WHERE id = ?", {id});
  if (!row.step()) fail_as_damaged("blob " + std::to_string(id) + " is missing");
  return std::string(checked(row.bytes(0), id));
}

bool Catalog::has_blob(std::uint64_t id) {
  const Reader sqlite(*this);
  return sqlite->query("SELECT 1 FROM blobs WHERE id = ?", {id}).step();
}

std::vector<RefreshEntry> Catalog::refreshes() {
  const Reader sqlite(*this);
  const SqliteTransaction reading(*sqlite, "BEGIN");
  const std::uint64_t oldest_slot = read_head(*sqlite).refreshes % kRefreshesKept;
  std::vector<RefreshEntry> entries;
  auto rows = sqlite->query("SELECT id, record FROM refreshes ORDER BY id < ?, id", {oldest_slot});
  while (rows.step()) {
    std::ranges::move(read_refreshes(checked(rows.bytes(1), rows.number(0))), std::back_inserter(entries));
  }
  return entries;
}

void Catalog::visit_changes(ObjectId object, std::uint64_t from, std::uint64_t to,
                            const ChangeVisitor& visit) {
  if (from >= to) return;
  const Reader sqlite(*this);
  bool is_done = false;
  scan_changes(*sqlite, object, from, [&](const Change& change) {
    if (change.start.changed_rows != from) return false;
    from = change.end.changed_rows;
    is_done = !visit(change) || from >= to;
    return !is_done;
  });
  if (!is_done) fail_as_damaged("a change is missing");
}

void Catalog::visit_changes_backwards(ObjectId object, std::uint64_t from, std::uint64_t to,
                                      const ChangeVisitor& visit) {
  const Reader sqlite(*this);
  auto rows = sqlite->query("SELECT record FROM changes WHERE object = ? AND start < ? ORDER BY start DESC",
                            {object, to});
  while (from < to) {
    if (!rows.step()) fail_as_damaged("a change is missing");
    const Change change = read_change(checked(rows.bytes(0), object), open_blob_);
    if (change.end.changed_rows != to) fail_as_damaged("a change is missing");
    if (!visit(change)) return;
    to = change.start.changed_rows;
  }
}

void Catalog::commit(const Snapshot& before, const Commit& commit, std::span<const Garbage> collected,
                     std::atomic<bool>& in_doubt) {
  if (checkpoint_.valid()) checkpoint_.get();
  const std::lock_guard lock(mutex_);
  Checksums changed;
  write_durably(in_doubt, [&] {
    for (const Garbage& garbage : collected) remove(garbage);
    changed = write(before, commit);
  });
  stored_.sum = sum_with(changed);
  stored_.adapted.clear();
  for (const auto& [id, checksums] : changed) {
    stored_.checksums[id] = checksums;
    if (!commit.after->objects.contains(id)) stored_.checksums.erase(id);
  }
  if (sqlite_.log_pages() >= (commit.refreshes.empty() ? kLogPages : kLogPagesAfterRefresh))
    start_checkpoint();
}

void Catalog::write_durably(std::atomic<bool>& in_doubt, const std::function<void()>& body) {
  sqlite_.write([&] {
    SqliteTransaction transaction(sqlite_, "BEGIN IMMEDIATE");
    if (term_ != 0) check_term();
    body();
    try {
      transaction.commit();
    } catch (const StoreError&) {
      // A full disk fails a write, before the commit record is whole. Anything else may have been the sync.
      if (!sqlite_.ran_out_of_space()) in_doubt = true;
      throw;
    }
  });
}

std::string Catalog::counter(std::uint64_t id) {
  const Reader sqlite(*this);
  auto row = sqlite->query("SELECT record FROM counters WHERE id = ?", {id});
  return row.step() ? std::string(checked(row.bytes(0), id)) : "";
}

void Catalog::set_counters(const std::map<std::uint64_t, std::string>& records, std::atomic<bool>& in_doubt) {
  const std::lock_guard lock(mutex_);
  write_durably(in_doubt, [&] {
    for (const auto& [id, record] : records) {
      record.empty() ? sqlite_.run("DELETE FROM counters WHERE id = ?", {id})
                     : sqlite_.run("REPLACE INTO counters VALUES (?, ?)", {id}, with_checksum(record, id));
    }
  });
}

std::uint64_t Catalog::sum_with(const Checksums& changed) const {
  std::uint64_t sum = stored_.sum;
  for (const auto& [id, checksums] : changed) {
    sum += checksums.first + checksums.second;
    if (const auto old = stored_.checksums.find(id); old != stored_.checksums.end())
      sum -= old->second.first + old->second.second;
  }
  return sum;
}

void Catalog::start_checkpoint() {
  // Where no thread can be had, it runs when it is waited for.
  checkpoint_ = std::async(std::launch::async | std::launch::deferred, [this] {
    const std::lock_guard lock(mutex_);
    sqlite_.checkpoint();
  });
}

Catalog::Checksums Catalog::write(const Snapshot& before, const Commit& commit) {
  const Snapshot& after = *commit.after;
  Checksums changed = write_objects(before, after);
  if (after.epoch != before.epoch) note_replaced(before, after);
  for (const auto& [object, change] : commit.changes) {
    sqlite_.run("INSERT INTO changes VALUES (?, ?, ?)", {object, change.start.changed_rows},
                with_checksum(change_record(change), object));
  }
  for (const auto& [object, change] : commit.rewritten_changes) {
    sqlite_.run("REPLACE INTO changes VALUES (?, ?, ?)", {object, change.start.changed_rows},
                with_checksum(change_record(change), object));
  }
  for (const BlobPtr& blob : commit.new_blobs) {
    const std::uint64_t id = blob->ref().id;
    sqlite_.run("INSERT INTO blobs VALUES (?, ?)", {id}, with_checksum(blob->record(), id));
  }
  if (const Garbage& garbage = commit.garbage; !garbage.empty()) {
    sqlite_.run("INSERT INTO garbage VALUES (?, ?)", {garbage.sequence},
                with_checksum(garbage_record(garbage), garbage.sequence));
  }
  const Head head = read_head(sqlite_);
  if (head.format != kFormat)
    sqlite_.run_script("PRAGMA user_version = " + std::to_string(kFormat) + ";" + kTablesSinceFormat2);
  std::uint64_t refreshes = head.refreshes;
  if (!commit.refreshes.empty()) {
    const std::uint64_t slot = refreshes++ % kRefreshesKept;
    sqlite_.run("REPLACE INTO refreshes VALUES (?, ?)", {slot},
                with_checksum(refreshes_record(commit.refreshes), slot));
  }
  Head{after.sequence,       after.version, after.next_object_id, commit.next_blob_id,
       after.objects.size(), refreshes,     sum_with(changed),    kFormat,
       after.epoch}
      .write(sqlite_);
  return changed;
}

Catalog::Checksums Catalog::write_objects(const Snapshot& before, const Snapshot& after) {
  Checksums changed;
  const auto write_object = [&](const ObjectPtr& old, const ObjectPtr& object) {
    const ObjectId id = (object ? object : old)->id;
    auto& checksums = changed[id];
    if (!object) {
      if (const auto* sequence = old->kind().as<Sequence>())
        sqlite_.run("DELETE FROM counters WHERE id = ?", {sequence->counter});
      sqlite_.run("DELETE FROM definitions WHERE id = ?", {id});
      return sqlite_.run("DELETE FROM states WHERE id = ?", {id});
    }
    if (!old || stored_.adapted.contains(id) || old->definition != object->definition ||
        old->contents.layouts != object->contents.layouts) {
      const std::string definition = with_checksum(definition_record(*object), id);
      sqlite_.run("REPLACE INTO definitions VALUES (?, ?)", {id}, definition);
      checksums.first = checksum_in(definition);
    } else {
      checksums.first = stored_.checksums.at(id).first;
    }
    const std::string state = with_checksum(state_record(*object), id);
    sqlite_.run("REPLACE INTO states VALUES (?, ?)", {id}, state);
    checksums.second = checksum_in(state);
  };
  after.objects.for_each_change(before.objects, write_object);
  for (const ObjectId id : stored_.adapted) {
    if (!changed.contains(id)) write_object(nullptr, after.objects.find(id));
  }
  return changed;
}

void Catalog::remove(const Garbage& garbage) {
  for (const BlobRef& blob : garbage.blobs) sqlite_.run("DELETE FROM blobs WHERE id = ?", {blob.id});
  for (const auto& [object, below] : garbage.history) {
    sqlite_.run("DELETE FROM changes WHERE object = ? AND start < ?", {object, below});
  }
  sqlite_.run("DELETE FROM garbage WHERE id = ?", {garbage.sequence});
}

void Catalog::forget_errors(const std::set<std::string>& current) {
  const std::lock_guard lock(mutex_);
  sqlite_.write([&] {
    SqliteTransaction transaction(sqlite_, "BEGIN IMMEDIATE");
    std::map<std::uint64_t, std::string> changed;
    for (auto rows = sqlite_.query("SELECT id, record FROM refreshes"); rows.step();) {
      const std::string_view old = checked(rows.bytes(1), rows.number(0));
      std::vector<RefreshEntry> entries = read_refreshes(old);
      for (RefreshEntry& entry : entries) {
        if (entry.strategy == "failed" && !current.contains(entry.reason)) entry.reason.clear();
      }
      if (std::string record = refreshes_record(entries); record != old) changed[rows.number(0)] = record;
    }
    for (const auto& [slot, record] : changed)
      sqlite_.run("REPLACE INTO refreshes VALUES (?, ?)", {slot}, with_checksum(record, slot));
    transaction.commit();
  });
}

void Catalog::shrink() {
  const std::lock_guard lock(mutex_);
  sqlite_.write([&] { sqlite_.run_script("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"); });
}

void Catalog::seal_log() {
  const std::lock_guard lock(mutex_);
  // SQLite would skip a row that is written as it was, but not this.
  sqlite_.run_script("PRAGMA user_version = " + std::to_string(read_number(sqlite_, "PRAGMA user_version")));
}

void Catalog::copy_to(const std::filesystem::path& file) { Reader(*this, false)->copy_to(file); }

void Catalog::verify() {
  {
    const std::lock_guard lock(mutex_);
    sqlite_.check_files();
    sqlite_.run_script("PRAGMA shrink_memory");
  }
  is_initialized();
  const Reader sqlite(*this, false);
  // Cached pages and the parsed schema would hide what the disk holds now.
  sqlite->run_script("PRAGMA shrink_memory; PRAGMA writable_schema = RESET");
  const SqliteTransaction reading(*sqlite, "BEGIN");
  auto report = sqlite->query("PRAGMA integrity_check(1)");
  if (report.step() && report.bytes(0) != "ok") fail_as_damaged(std::string(report.bytes(0)));
  Stored stored;
  if (!read_snapshot(*sqlite, read_head(*sqlite), nullptr, stored)->needs_upgrade) {
    for (auto rows = sqlite->query("SELECT id, record FROM counters"); rows.step();)
      checked(rows.bytes(1), rows.number(0));
  }
  read_identity(*sqlite);
  auto rows = sqlite->query("SELECT id, record FROM garbage UNION ALL SELECT id, record FROM refreshes");
  while (rows.step()) checked(rows.bytes(1), rows.number(0));
}

std::string_view Catalog::checked(std::string_view row, std::uint64_t key) const {
  if (row.size() >= sizeof(std::uint64_t)) {
    const std::string_view record = row.substr(0, row.size() - sizeof(std::uint64_t));
    if (checksum_in(row) == checksum(record, key)) return record;
  }
  fail_as_damaged("a record does not match its checksum");
}

void Catalog::fail_as_damaged(const std::string& what) const {
  throw StoreError(sqlite_.file().string() + " is damaged: " + what + "; restore the store from a backup");
}

}  // namespace deltaic::store
