#pragma once

#include "connectors/contract/input.hpp"
#include "connectors/files/file_bookmark.hpp"

namespace deltaic::connectors {

/// Reads the objects of a name, a prefix or a glob as files. Its bookmark is a `FileBookmark`.
std::unique_ptr<Input> open_object_input(const SourceSettings& settings, const std::string& bookmark,
                                         Surroundings& surroundings);

/// Lists them, and counts those that are new, have changed, or have not been read to their end.
std::uint64_t count_unread_objects(const SourceSettings& settings, const FileBookmark& bookmark);

}  // namespace deltaic::connectors
