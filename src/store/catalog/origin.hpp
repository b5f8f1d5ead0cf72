#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace deltaic::store {

/// A source numbers its files from 1. Zero stands for a file that is not known.
using FileNumber = std::uint64_t;

/// The file that a row came from.
struct Origin {
  FileNumber file = 0;
  /// Below the source's folder, as it was when the file was first read.
  std::string name;

  bool operator==(const Origin&) const = default;
};

struct FileSet {
  std::set<FileNumber> files;
  bool has_all = false;

  bool contains(FileNumber file) const { return has_all || files.contains(file); }
  bool empty() const { return !has_all && files.empty(); }
};

}  // namespace deltaic::store
