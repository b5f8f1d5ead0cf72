// How the processes that use one store know of each other: by locks on the bytes of one file, which the
// system releases when a process ends.
//
// The writer locks byte 0, and writes into the file who it is. A reader shares a lock on byte 1 + n, its
// lease, and then loads a snapshot of sequence n or later. Garbage of a later commit than n stays until the
// lease ends.
//
// From byte 128 the file has the sequence of a commit that is durable, and the XXH3 of that, as two u64. They
// are never synced. SQLite takes a damaged log for one that ends early, and only they can tell the two apart.
// Each commit writes them, so watching the file tells of commits.
#pragma once

#include <cstdint>
#include <filesystem>

#include "store/files/file_watch.hpp"

namespace deltaic::store {

/// The locks belong to this object and not to the process, so two of them in one process also exclude each
/// other.
class LockFile {
 public:
  explicit LockFile(std::filesystem::path file);
  LockFile(const LockFile&) = delete;
  LockFile& operator=(const LockFile&) = delete;
  ~LockFile();

  /// False if another has it.
  bool lock_for_writing();
  void unlock_for_writing();
  bool has_other_writer() const;
  /// For the writer: tells those whom it keeps out where it takes SQL, or that it does not.
  void announce(const std::string& address) noexcept;
  /// Who has it, for an error.
  std::string writer() const;
  /// Throws if the file has been removed, since a second writer could then lock a new one.
  void check() const { watch_.check(); }
  bool is_in_place() const { return !watch_.is_gone(); }

  void note_commit(std::uint64_t sequence) noexcept;
  /// Zero if the file or the note is missing or damaged.
  static std::uint64_t noted_commit(const std::filesystem::path& file);

  void begin_lease(std::uint64_t sequence);
  void end_lease(std::uint64_t sequence) noexcept;
  /// The oldest of the others' leases, or `newest` if none is older.
  std::uint64_t oldest_lease(std::uint64_t newest) const;

 private:
  bool set(short type, std::uint64_t byte) const;
  [[noreturn]] void fail(const char* action) const;

  std::filesystem::path file_;
  FileWatch watch_;
  int descriptor_;
  int process_;
};

}  // namespace deltaic::store
