// A file may be moved by copying it and removing the original, with any number of looks in between. But two
// files may also have the same bytes by chance. Only their paths tell which it is:
//
//   a.csv, archive/a.csv        a copy. It waits for the original to go, and then takes its place
//   1.csv, 2.csv; day=1, day=2  files of a series, which are both read
//   a.csv, b.csv                both are read, but it is an error if one then goes
//   any other pair              an error
//
// The option `on_copy` settles what would be an error.
#pragma once

#include "connectors/contract/input.hpp"
#include "connectors/files/file_bookmark.hpp"
#include "connectors/files/listing.hpp"

namespace deltaic::connectors {

/// Takes the copies that must not be read out of `files`, and moves the marks of originals that have gone.
/// Call once the marks fit the files.
void sort_out_copies(FileBookmark& bookmark, Listing& files, const SourceSettings& settings,
                     const Surroundings& surroundings);

/// The same for objects, whose bytes are known only as each is about to be read. A copy is passed over at
/// once.
class ObjectCopies {
 public:
  ObjectCopies(const SourceSettings& settings, const Warn& warn) : settings_(settings), warn_(warn) {}

  void clear() { originals_.clear(); }
  /// Adds an object that others may be copies of. Its mark must stay until `clear`.
  void note(const FileMark& mark);
  bool is_copy(const std::string& uri, const OpenFile& file, const Listing& listed) const;

 private:
  template <class T>
  using ByNumber = std::map<std::uint64_t, T>;

  const SourceSettings& settings_;
  const Warn& warn_;
  /// By their size, that of their digest, the digest, and their series.
  ByNumber<ByNumber<ByNumber<std::map<std::string, const FileMark*>>>> originals_;
};

/// Whether `path` is a copy of `plain`, perhaps compressed, or may become that once it is written to its end.
bool is_copy(const std::string& path, const std::string& plain);

}  // namespace deltaic::connectors
