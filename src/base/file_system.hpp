#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace deltaic {

class WritableFile {
 public:
  virtual ~WritableFile() = default;
  virtual void append(std::string_view bytes) = 0;
};

class MappedFile {
 public:
  virtual ~MappedFile() = default;
  virtual std::string_view bytes() const = 0;
  /// Whether the file may have been altered since it was mapped, or since this last returned. Throws if it
  /// has been cut. Not safe from several threads at once.
  virtual bool was_altered() = 0;
  /// What is cut off a file reads as zeros. This throws if a read since `was_altered` may have met those, or
  /// other bytes than the file had then. Safe from any thread.
  virtual void check_reads() const = 0;
};

/// All I/O on a store's files goes through here, so that a test can make it fail. Every method throws a
/// `StoreError` that names the file and the cause, and is safe from any thread.
class FileSystem {
 public:
  virtual ~FileSystem() = default;
  /// The operating system's.
  static FileSystem& local();

  /// Replaces any file of that name.
  virtual std::unique_ptr<WritableFile> create(const std::filesystem::path& file) = 0;
  virtual std::unique_ptr<MappedFile> map(const std::filesystem::path& file) = 0;
  /// A file that is already gone is no error.
  virtual void remove(const std::filesystem::path& file) = 0;
  virtual void rename(const std::filesystem::path& from, const std::filesystem::path& to) = 0;
  virtual void create_folder(const std::filesystem::path& folder) = 0;
  /// Closes a folder to all but its owner. One that this user cannot change, or a file system without
  /// permissions, is left as it is.
  virtual void make_private(const std::filesystem::path& folder) = 0;
  /// Makes a closed file's bytes durable. Going by name lets a commit of many files keep none of them open.
  virtual void sync_file(const std::filesystem::path& file) = 0;
  /// Makes the folder's list of names durable.
  virtual void sync_folder(const std::filesystem::path& folder) = 0;
  /// Makes durable the names that lead to a folder.
  virtual void sync_path(const std::filesystem::path& folder) = 0;
  /// Writes a file's own bytes over it. After a failed sync the system may show bytes that it will never
  /// write, and no later sync says so.
  virtual void write_again(const std::filesystem::path& file) = 0;
  virtual std::vector<std::string> list(const std::filesystem::path& folder) = 0;
};

}  // namespace deltaic
