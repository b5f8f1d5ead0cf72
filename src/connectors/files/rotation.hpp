#pragma once

#include "connectors/contract/input.hpp"
#include "connectors/files/file_bookmark.hpp"
#include "connectors/files/listing.hpp"

namespace deltaic::connectors {

/// Makes the marks fit the files as they are now. A mark follows its file to a new name, also when a copy
/// took the old bytes there. Such a file joins `files` until it has been read, as do those that were rotated
/// before they were ever seen. A file that no longer starts with what was read of it is an `InputError`, or
/// is noted in `replaced` and read again if the settings say so. Without `checks_all`, a file that has only
/// grown gets just the quick test, and its mark says so.
void follow_files(FileBookmark& bookmark, Listing& files, const SourceSettings& settings, const Warn& warn,
                  bool checks_all, ReplacedFiles& replaced);

/// Does as the settings say about a file whose text is not the one that was read, and which is now at `path`.
void restart_file(FileBookmark& bookmark, const FileMark& mark, const std::string& path,
                  const std::string& how, const SourceSettings& settings, const Warn& warn,
                  ReplacedFiles& replaced);

/// As `follow_files` for a mirror, to which a file that has changed in any way, or has gone, is replaced.
void compare_files(FileBookmark& bookmark, const Listing& files, ReplacedFiles& replaced);

}  // namespace deltaic::connectors
