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

/// Whether `path` is a copy of `plain`, perhaps compressed, or may become that once it is written to its end.
bool is_copy(const std::string& path, const std::string& plain);

}  // namespace deltaic::connectors
