#include "store/files/sqlite.hpp"

#include <sqlite3.h>

#include "deltaic/error.hpp"
#include "store/files/lasting_locks.hpp"
#include "store/files/log_buffer.hpp"

namespace deltaic::store {
namespace {

/// Another process holds SQLite's own locks only while it recovers, checkpoints or closes.
constexpr int kBusyMilliseconds = 30'000;
constexpr std::string_view kRestore = "try to back it up before you close it, or restore it from a backup";

}  // namespace

Sqlite::Query::~Query() { sqlite3_reset(statement_); }

bool Sqlite::Query::step() {
  const int status = sqlite3_step(statement_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_.check(status);
  return status == SQLITE_ROW;
}

std::uint64_t Sqlite::Query::number(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view Sqlite::Query::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Sqlite::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Sqlite::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Sqlite::Sqlite(std::filesystem::path file, bool create)
    : file_(std::move(file)),
      database_(file_, kRestore),
      log_(file_.string() + "-wal", kRestore),
      index_(file_.string() + "-shm", "close the store in every process and open it again") {
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0);
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(file_.c_str(), &connection, flags, buffering_vfs());
  connection_.reset(connection);
  check(status);
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
  const auto note_pages = [](void* noted, sqlite3* /*connection*/, const char* /*name*/, int pages) {
    *static_cast<std::uint64_t*>(noted) = pages;
    return SQLITE_OK;
  };
  sqlite3_wal_hook(connection, note_pages, &log_pages_);
  run_script("PRAGMA synchronous = FULL; PRAGMA cell_size_check = ON");
}

Sqlite::~Sqlite() {
  // The last connection copies the log into the file and removes it. If this one has lost track of the log,
  // that would drop what others have committed since.
  std::error_code ignored;
  const bool is_astray =
      (index_.is_gone() || log_.is_gone()) && std::filesystem::exists(log_.file(), ignored);
  if (is_astray || index_.is_cut())
    sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
}

Sqlite::Query Sqlite::query(const char* sql, Numbers numbers, std::string_view bytes) {
  check_index();
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, nullptr));
    statement.reset(prepared);
  }
  int parameter = 1;
  for (const std::uint64_t number : numbers) {
    check(sqlite3_bind_int64(statement.get(), parameter++, static_cast<sqlite3_int64>(number)));
  }
  if (parameter == sqlite3_bind_parameter_count(statement.get())) {
    check(sqlite3_bind_blob64(statement.get(), parameter, bytes.data(), bytes.size(), SQLITE_STATIC));
  }
  return {*this, statement.get()};
}

void Sqlite::run(const char* sql, Numbers numbers, std::string_view bytes) {
  query(sql, numbers, bytes).step();
}

void Sqlite::run_script(const std::string& sql) {
  check_index();
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Sqlite::copy_to(const std::filesystem::path& file) {
  check_index();
  const Sqlite copy(file, true);
  sqlite3_backup* backup = sqlite3_backup_init(copy.connection_.get(), "main", connection_.get(), "main");
  if (backup == nullptr) return copy.check(SQLITE_ERROR);
  const int status = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (status != SQLITE_DONE)
    throw StoreError("cannot copy " + file_.string() + " to " + file.string() + ": " +
                     sqlite3_errstr(status));
}

void Sqlite::keep_locks() {
  if (!lasting_locks_) lasting_locks_ = hold_lasting_locks(file_);
}

void Sqlite::checkpoint() noexcept {
  sqlite3_wal_checkpoint(connection_.get(), nullptr);
  database_.note_size();
}

void Sqlite::roll_back() noexcept {
  if (sqlite3_get_autocommit(connection_.get()) != 0) return;
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

bool Sqlite::ran_out_of_space() const { return sqlite3_errcode(connection_.get()) == SQLITE_FULL; }

void Sqlite::check_files() const {
  database_.check();
  log_.check();
}

void Sqlite::write(const std::function<void()>& body) {
  check_files();
  // Either can get shorter, also in a write that fails.
  for (FileWatch* watch : {&database_, &log_}) watch->forget_size();
  body();
  for (FileWatch* watch : {&database_, &log_}) watch->note_size();
}

void Sqlite::check_index() {
  if (sqlite3_get_autocommit(connection_.get()) == 0) return;
  // The log and its index appear with the first read.
  for (FileWatch* watch : {&database_, &log_, &index_}) watch->start();
  index_.check_growth();
}

void Sqlite::check(int status) const {
  if (status != SQLITE_OK) throw StoreError(file_.string() + ": " + sqlite3_errmsg(connection_.get()));
}

}  // namespace deltaic::store
