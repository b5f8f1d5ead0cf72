#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "store/files/file_watch.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace deltaic::store {

/// A connection to one SQLite file, for one thread at a time. It syncs each commit. Every failure is a
/// `StoreError` that names it.
class Sqlite {
 public:
  /// One run of a statement. What it gives is valid until the next `step`.
  class Query {
   public:
    Query(Sqlite& database, sqlite3_stmt* statement) : database_(database), statement_(statement) {}
    Query(const Query&) = delete;
    Query& operator=(const Query&) = delete;
    ~Query();

    /// Whether there is another row.
    bool step();
    std::uint64_t number(int column) const;
    std::string_view bytes(int column) const;

   private:
    Sqlite& database_;
    sqlite3_stmt* statement_;
  };

  using Numbers = std::initializer_list<std::uint64_t>;

  Sqlite(std::filesystem::path file, bool create);
  Sqlite(const Sqlite&) = delete;
  Sqlite& operator=(const Sqlite&) = delete;
  ~Sqlite();

  /// `sql` must be a literal: it is prepared once, and remembered by its address. Its parameters are the
  /// numbers and then, if it has one more, the bytes.
  Query query(const char* sql, Numbers numbers = {}, std::string_view bytes = {});
  void run(const char* sql, Numbers numbers = {}, std::string_view bytes = {});
  void run_script(const std::string& sql);
  /// Copies one state of the database into a new file, and syncs it.
  void copy_to(const std::filesystem::path& file);
  /// The pages in the log after this connection's last commit. It is up to the caller to shorten it.
  std::uint64_t log_pages() const { return log_pages_; }
  /// Copies the log into the file, as far as readers allow. What fails stays in the log.
  void checkpoint() noexcept;
  /// See lasting_locks.hpp. Call it only after a read or a write in WAL mode, since SQLite trusts an index of
  /// the log that it finds locked.
  void keep_locks();
  /// Ends the open transaction, if there is one.
  void roll_back() noexcept;
  /// Whether the last failure was a full disk.
  bool ran_out_of_space() const;

  /// Throws if the file or its log has been removed or replaced, or cut since the last `write`.
  void check_files() const;
  /// Checks the files, and runs what writes them. No other connection may write while this one is open.
  void write(const std::function<void()>& body);

  const std::filesystem::path& file() const { return file_; }

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };
  void check(int status) const;
  /// SQLite maps the index of its log, so it would get `SIGBUS` from one that has been cut.
  void check_index();

  std::filesystem::path file_;
  FileWatch database_;
  FileWatch log_;
  FileWatch index_;
  std::uint64_t log_pages_ = 0;
  std::unique_ptr<sqlite3, Close> connection_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
  /// Last, so that they end first.
  std::shared_ptr<void> lasting_locks_;
};

}  // namespace deltaic::store
