// A layer under everything that writes: the store's own files, SQLite and the sinks.
//
// This program defines `write`, `fsync` and the other calls of the C library that change a file, so the
// library and all that it links call them here. The code under test is the code that ships.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <string>
#include <vector>

namespace deltaic::torture {

/// The files below a folder, by relative path. A folder has no bytes.
using Tree = std::map<std::string, std::optional<std::string>>;

Tree read_tree(const std::filesystem::path& root);
/// Removes whatever else is there.
void write_tree(const std::filesystem::path& root, const Tree& tree);

/// What becomes of the changes that were not synced when the power went.
enum class Luck : std::uint8_t {
  kAllLost,
  /// As when only the process dies.
  kAllKept,
  /// Files are made, renamed and removed, but not written, as on a file system that journals only its
  /// folders.
  kNamesKept,
  /// Each is kept, lost or, if it is a write, torn into sectors of which some are kept.
  kMixed,
};

struct Faults {
  enum class Kind : std::uint8_t {
    kOnce,
    /// Every call from then on fails, until `heal`.
    kForGood,
    /// The same, for the calls that need space.
    kFullDisk,
  };
  /// The number of the first call to fail.
  std::size_t at = SIZE_MAX;
  Kind kind = Kind::kOnce;
  /// A sync of a path for which this is true is as good as removed from the code.
  std::function<bool(const std::string&)> skips_sync;
};

/// While it lives, it logs every change below `root`, and can make some fail. One at a time.
///
/// A file's bytes are durable once the file is synced, and a name once its folder is. As on Linux, the writes
/// before a failed sync can still be read, but no later sync covers them.
class SimulatedDisk {
 public:
  struct Call {
    enum class Kind : std::uint8_t { kCreate, kMakeFolder, kRemove, kRename, kWrite, kTruncate, kSync };
    Kind kind;
    std::string path;
    std::uint64_t offset = 0;
    /// Or the new name.
    std::string bytes;
    bool failed = false;
    /// Names come and go, so bytes belong to a numbered file.
    std::size_t file = 0;
  };

  /// Puts `start` in `root`, all of it durable.
  SimulatedDisk(std::filesystem::path root, Tree start, Faults faults = {});
  SimulatedDisk(const SimulatedDisk&) = delete;
  SimulatedDisk& operator=(const SimulatedDisk&) = delete;
  ~SimulatedDisk() { stop(); }

  void heal();
  /// Lets all later calls pass unseen.
  void stop();
  std::size_t calls() const;
  /// Read it after `stop`.
  const std::vector<Call>& log() const { return log_; }
  /// What the disk holds if the power goes after so many calls.
  Tree after_power_cut(std::size_t calls, Luck luck, std::mt19937_64& random) const;

  /// For the C library's functions: does the call, whose path is absolute, or fails it.
  static long intercept(Call call, const std::function<long()>& perform);
  static bool is_watching();

 private:
  long handle(Call call, const std::function<long()>& perform);
  std::optional<std::string> relative(const std::string& path) const;
  bool must_fail(const Call& call) const;
  std::vector<bool> synced_calls(std::size_t calls) const;

  std::filesystem::path root_;
  Tree start_;
  Faults faults_;
  mutable std::mutex mutex_;
  std::vector<Call> log_;
  std::map<std::string, std::size_t> files_;
  std::size_t next_file_ = 1;
};

}  // namespace deltaic::torture
