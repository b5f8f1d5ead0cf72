#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace deltaic::connectors {

struct FileStatus {
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  /// When its bytes or its attributes last changed, in nanoseconds since 1970.
  std::int64_t changed = 0;
  bool is_regular = true;
  bool is_folder = false;

  bool operator==(const FileStatus&) const = default;
};

FileStatus status_from(const struct stat& found);
/// None if nothing is there. Any other failure is an `InputError`.
std::optional<FileStatus> status_of(const std::string& path);

/// Whether the file was created after this time, in nanoseconds since 1970. False where that is not recorded.
bool was_made_after(const std::string& path, std::int64_t time);

/// A file descriptor. Every failure is an `InputError` that names the file.
class OpenFile {
 public:
  /// `flags` are those of `open`.
  OpenFile(const std::string& path, int flags);
  /// Takes over a descriptor. `name` is for messages.
  OpenFile(int descriptor, std::string name);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  const std::string& name() const { return name_; }
  int descriptor() const { return descriptor_; }
  /// Where others in this process can open it, even if it has no name.
  std::string shared_path() const { return "/dev/fd/" + std::to_string(descriptor_); }
  FileStatus status() const;

  /// Appends to `out`. It reads fewer bytes only at the end of the file.
  void read_at(std::uint64_t offset, std::size_t size, std::string& out) const;
  std::string read_at(std::uint64_t offset, std::size_t size) const;
  /// Throws `OutputClosed` if it is a pipe that nobody reads.
  void write(std::string_view bytes) const;
  /// Keeps other sinks away for as long as it is open.
  void lock_for_sink() const;
  /// Throws for the failure in `errno`, unless `result` is one of success.
  void check(long result, const char* action) const;

 private:
  std::string name_;
  int descriptor_;
};

/// The descriptor of a new file in the temporary folder, which goes when that is closed.
int open_nameless_file();

/// Makes a file's bytes, or the names in a folder, durable.
void sync_path(const std::string& path);

}  // namespace deltaic::connectors
