#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

namespace deltaic::store {

/// Tells when something else removes, replaces or cuts a file that is held open. Its descriptor would go on
/// working, on bytes and locks that no other process can find.
class FileWatch {
 public:
  /// `remedy` must be a literal. It ends the errors.
  FileWatch(std::filesystem::path file, std::string_view remedy) : file_(std::move(file)), remedy_(remedy) {}

  /// Takes the file that now has the name as the one to watch, unless there is one already.
  void start() noexcept;
  /// From now on the file is cut if it is shorter than at present.
  void note_size() noexcept;
  void forget_size() noexcept { least_size_ = 0; }

  const std::filesystem::path& file() const { return file_; }
  bool is_gone() const noexcept { return inode_ && !size(); }
  bool is_cut() const noexcept;
  /// Throws a `StoreError` if the file is gone from its name or cut. Returns its size.
  std::uint64_t check() const;
  /// The same, for a file that never gets shorter.
  void check_growth() { least_size_ = check(); }

 private:
  /// Nothing if the name no longer leads to the watched file. One that cannot be looked at counts as
  /// unchanged.
  std::optional<std::uint64_t> size() const noexcept;

  std::filesystem::path file_;
  std::string_view remedy_;
  std::optional<std::uint64_t> inode_;
  std::uint64_t least_size_ = 0;
};

}  // namespace deltaic::store
