#include "store/catalog.hpp"

#include <duckdb/common/types/uuid.hpp>

#include "base/hash.hpp"
#include "base/varint.hpp"
#include "deltaic/error.hpp"
#include "store/record.hpp"

namespace deltaic::store {
namespace {

/// "DLTC"
constexpr std::uint64_t kApplicationId = 0x444C5443;
constexpr std::uint64_t kFormat = 2;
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

std::uint64_t checksum(std::string_view record, std::uint64_t key) {
  return XXH3_64bits_withSeed(record.data(), record.size(), key);
}

std::string with_checksum(std::string_view record, std::uint64_t key) {
  std::string row(record.size() + sizeof(std::uint64_t), '\0');
  put(row.data() + record.copy(row.data(), record.size()), checksum(record, key));
  return row;
}

std::uint64_t checksum_in(std::string_view row) {
  return load<std::uint64_t>(row.data() + row.size() - sizeof(std::uint64_t));
}

std::uint64_t sum_of(const auto& checksums) {
  std::uint64_t sum = 0;
  for (const auto& [id, both] : checksums) sum += both.first + both.second;
  return sum;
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

void write_new_identity(Sqlite& sqlite) {
  sqlite.run("REPLACE INTO head VALUES (1, ?)", {},
             with_checksum(duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID()), 1));
}

}  // namespace

struct Catalog::Head {
  std::uint64_t sequence = 0;
  Version version = 0;
  ObjectId next_object_id = 1;
  std::uint64_t next_blob_id = 1;
  std::uint64_t objects = 0;
  std::uint64_t refreshes = 0;
  std::uint64_t checksums = 0;
  /// Of the objects; zero in format 1.
  std::uint64_t format = kFormat;

  void write(Sqlite& sqlite) const {
    RecordWriter out;
    for (const auto number :
         {sequence, version, next_object_id, next_blob_id, objects, refreshes, checksums, format}) {
      out.number(number);
    }
    sqlite.run("REPLACE INTO head VALUES (0, ?)", {}, with_checksum(out.finish(), 0));
  }
};

Catalog::Catalog(const std::filesystem::path& file, bool create, BlobOpener open_blob)
    : sqlite_(file, create), open_blob_(std::move(open_blob)), project_(file.parent_path()) {
  is_initialized();
  sqlite_.run_script(
      "PRAGMA secure_delete = OFF; PRAGMA cache_size = -16384;"
      "PRAGMA journal_size_limit = 16777216; PRAGMA cell_size_check = ON");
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
                     "; PRAGMA user_version = " + std::to_string(kFormat) + ";" + kTables);
  Head{}.write(sqlite_);
  write_new_identity(sqlite_);
  transaction.commit();
  sqlite_.keep_locks();
}

std::shared_ptr<const Snapshot> Catalog::load(std::uint64_t known) {
  const std::lock_guard lock(mutex_);
  const SqliteTransaction reading(sqlite_, "BEGIN");
  const Head head = read_head();
  return head.sequence == known ? nullptr : read_snapshot(head);
}

Catalog::Head Catalog::read_head() {
  auto query = sqlite_.query("SELECT record FROM head WHERE id = 0");
  if (!query.step()) fail_as_damaged("its head is missing");
  RecordReader in(checked(query.bytes(0), 0));
  return {in.number(), in.number(), in.number(), in.number(),
          in.number(), in.number(), in.number(), in.number()};
}

std::shared_ptr<const Snapshot> Catalog::read_snapshot(const Head& head) {
  auto snapshot = std::make_shared<Snapshot>(Snapshot{head.sequence, head.version, head.next_object_id});
  Checksums checksums;
  adapted_.clear();
  const bool is_format_1 = head.format == 0;
  auto rows = sqlite_.query("SELECT id, d.record, s.record FROM definitions d JOIN states s USING (id)");
  while (rows.step()) {
    const ObjectId id = rows.number(0);
    Object object = read_object(id, checked(rows.bytes(1), id), checked(rows.bytes(2), id), open_blob_);
    adapt(object, is_format_1);
    snapshot->objects[id] = std::make_shared<const Object>(std::move(object));
    checksums[id] = {checksum_in(rows.bytes(1)), checksum_in(rows.bytes(2))};
  }
  if (snapshot->objects.size() != head.objects) fail_as_damaged("an object is missing");
  if (sum_of(checksums) != head.checksums) fail_as_damaged("an object is not of its last commit");
  checksums_ = std::move(checksums);
  return snapshot;
}

std::uint64_t Catalog::sequence() {
  const std::lock_guard lock(mutex_);
  return read_head().sequence;
}

std::uint64_t Catalog::next_blob_id() {
  const std::lock_guard lock(mutex_);
  return read_head().next_blob_id;
}

std::string Catalog::identity() {
  const std::lock_guard lock(mutex_);
  return read_identity();
}

std::string Catalog::read_identity() {
  auto row = sqlite_.query("SELECT record FROM head WHERE id = 1");
  if (!row.step()) fail_as_damaged("its identity is missing");
  return std::string(checked(row.bytes(0), 1));
}

void Catalog::renew_identity() {
  const std::lock_guard lock(mutex_);
  write_new_identity(sqlite_);
  sqlite_.run_script("PRAGMA wal_checkpoint(TRUNCATE)");
}

std::deque<Garbage> Catalog::garbage() {
  const std::lock_guard lock(mutex_);
  std::deque<Garbage> result;
  auto rows = sqlite_.query("SELECT id, record FROM garbage ORDER BY id");
  while (rows.step()) result.push_back(read_garbage(checked(rows.bytes(1), rows.number(0))));
  return result;
}

std::string Catalog::blob_record(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  auto row = sqlite_.query("SELECT record FROM blobs WHERE id = ?", {id});
  if (!row.step()) fail_as_damaged("blob " + std::to_string(id) + " is missing");
  return std::string(checked(row.bytes(0), id));
}

bool Catalog::has_blob(std::uint64_t id) {
  const std::lock_guard lock(mutex_);
  return sqlite_.query("SELECT 1 FROM blobs WHERE id = ?", {id}).step();
}

std::vector<RefreshEntry> Catalog::refreshes() {
  const std::lock_guard lock(mutex_);
  const SqliteTransaction reading(sqlite_, "BEGIN");
  const std::uint64_t oldest_slot = read_head().refreshes % kRefreshesKept;
  std::vector<RefreshEntry> entries;
  auto rows = sqlite_.query("SELECT id, record FROM refreshes ORDER BY id < ?, id", {oldest_slot});
  while (rows.step()) {
    std::ranges::move(read_refreshes(checked(rows.bytes(1), rows.number(0))), std::back_inserter(entries));
  }
  return entries;
}

void Catalog::visit_changes(ObjectId object, std::uint64_t from, std::uint64_t to,
                            const ChangeVisitor& visit) {
  const std::lock_guard lock(mutex_);
  if (from >= to) return;
  bool is_done = false;
  scan_changes(object, from, [&](const Change& change) {
    if (change.start.changed_rows != from) return false;
    from = change.end.changed_rows;
    is_done = !visit(change) || from >= to;
    return !is_done;
  });
  if (!is_done) fail_as_damaged("a change is missing");
}

void Catalog::visit_changes_backwards(ObjectId object, std::uint64_t from, std::uint64_t to,
                                      const ChangeVisitor& visit) {
  const std::lock_guard lock(mutex_);
  auto rows = sqlite_.query("SELECT record FROM changes WHERE object = ? AND start < ? ORDER BY start DESC",
                            {object, to});
  while (from < to) {
    if (!rows.step()) fail_as_damaged("a change is missing");
    const Change change = read_change(checked(rows.bytes(0), object), open_blob_);
    if (change.end.changed_rows != to) fail_as_damaged("a change is missing");
    if (!visit(change)) return;
    to = change.start.changed_rows;
  }
}

void Catalog::commit(const Commit& commit, bool& in_doubt) {
  if (checkpoint_.valid()) checkpoint_.get();
  const std::lock_guard lock(mutex_);
  sqlite_.write([&] { write_durably(commit, in_doubt); });
  if (sqlite_.log_pages() >= (commit.refreshes.empty() ? kLogPages : kLogPagesAfterRefresh))
    start_checkpoint();
}

void Catalog::write_durably(const Commit& commit, bool& in_doubt) {
  SqliteTransaction transaction(sqlite_, "BEGIN IMMEDIATE");
  Checksums checksums = checksums_;
  write(commit, checksums);
  in_doubt = true;
  try {
    transaction.commit();
  } catch (const StoreError&) {
    // A full disk fails a write, before the commit record is whole. Anything else may have been the sync.
    in_doubt = !sqlite_.ran_out_of_space();
    throw;
  }
  in_doubt = false;
  checksums_ = std::move(checksums);
  adapted_.clear();
}

void Catalog::start_checkpoint() {
  // Where no thread can be had, it runs when it is waited for.
  checkpoint_ = std::async(std::launch::async | std::launch::deferred, [this] {
    const std::lock_guard lock(mutex_);
    sqlite_.checkpoint();
  });
}

void Catalog::write(const Commit& commit, Checksums& checksums) {
  for (const Garbage& garbage : commit.collected) remove(garbage);
  write_objects(commit.before, commit.after, checksums);
  for (const auto& [object, change] : commit.changes) {
    sqlite_.run("INSERT INTO changes VALUES (?, ?, ?)", {object, change.start.changed_rows},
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
  const Head head = read_head();
  if (head.format != kFormat) sqlite_.run_script("PRAGMA user_version = " + std::to_string(kFormat));
  std::uint64_t refreshes = head.refreshes;
  if (!commit.refreshes.empty()) {
    const std::uint64_t slot = refreshes++ % kRefreshesKept;
    sqlite_.run("REPLACE INTO refreshes VALUES (?, ?)", {slot},
                with_checksum(refreshes_record(commit.refreshes), slot));
  }
  const Snapshot& after = commit.after;
  Head{after.sequence,       after.version, after.next_object_id, commit.next_blob_id,
       after.objects.size(), refreshes,     sum_of(checksums)}
      .write(sqlite_);
}

void Catalog::write_objects(const Snapshot& before, const Snapshot& after, Checksums& checksums) {
  for (const auto& [id, object] : before.objects) {
    if (after.objects.contains(id)) continue;
    sqlite_.run("DELETE FROM definitions WHERE id = ?", {id});
    sqlite_.run("DELETE FROM states WHERE id = ?", {id});
    checksums.erase(id);
  }
  for (const auto& [id, object] : after.objects) {
    const auto found = before.objects.find(id);
    const Object* old =
        found == before.objects.end() || adapted_.contains(id) ? nullptr : found->second.get();
    if (old == object.get()) continue;
    if (old == nullptr || old->definition != object->definition ||
        old->contents.layouts != object->contents.layouts) {
      const std::string definition = with_checksum(definition_record(*object), id);
      sqlite_.run("REPLACE INTO definitions VALUES (?, ?)", {id}, definition);
      checksums[id].first = checksum_in(definition);
    }
    const std::string state = with_checksum(state_record(*object), id);
    sqlite_.run("REPLACE INTO states VALUES (?, ?)", {id}, state);
    checksums[id].second = checksum_in(state);
  }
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

void Catalog::copy_to(const std::filesystem::path& file) {
  const std::lock_guard lock(mutex_);
  sqlite_.copy_to(file);
}

void Catalog::verify() {
  {
    const std::lock_guard lock(mutex_);
    sqlite_.check_files();
    // Cached pages and the parsed schema would hide what the disk holds now.
    sqlite_.run_script("PRAGMA shrink_memory; PRAGMA writable_schema = RESET");
    auto report = sqlite_.query("PRAGMA integrity_check(1)");
    if (report.step() && report.bytes(0) != "ok") fail_as_damaged(std::string(report.bytes(0)));
  }
  is_initialized();
  load(UINT64_MAX);
  identity();
  garbage();
  refreshes();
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
