// Finding the files at an address.
#pragma once

#include "deltaic/chain.hpp"

namespace deltaic::frames::chains {

/// A folder, and which files below it are meant.
struct Address {
  /// A local one is looked at, to tell a file from a folder and a glob from a name.
  static Address parse(const std::string& uri);

  bool is_remote() const { return folder.find("://") != std::string::npos; }
  std::string to_string() const;
  /// Whether the pattern takes the file with this path below the folder.
  bool takes(std::string_view path) const;

  /// Absolute, or a URL.
  std::string folder;
  /// A glob for each name of a path, where `**` stands for any number of names.
  std::vector<std::string> pattern;
};

/// A folder that cannot be read in full is an `InputError`. Any change to a local file after this returns
/// gives it another `mtime` and `etag`.
std::vector<FileEntry> list_files(const Address& address, const ReadOptions& options,
                                  const std::function<void()>& check_interrupt);

}  // namespace deltaic::frames::chains
