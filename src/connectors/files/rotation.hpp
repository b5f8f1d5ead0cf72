#pragma once

#include "connectors/files/file_mark.hpp"
#include "connectors/files/listing.hpp"

namespace deltaic::connectors {

/// By path.
using FileMarks = std::map<std::string, FileMark>;

/// Makes the marks fit the files as they are now. A mark follows its file to a new name, also when a copy
/// took the old bytes there; such a file joins `files` until it has been read. A file that no longer starts
/// with what was read of it is an `InputError`, or loses its mark if the settings say so.
void follow_files(FileMarks& marks, Listing& files, const SourceSettings& settings, const Warn& warn);

}  // namespace deltaic::connectors
