#pragma once

#include <map>

#include "connectors/files/open_file.hpp"

namespace deltaic::connectors {

/// By path.
using Listing = std::map<std::string, FileStatus>;

/// The files of a path, a folder or a glob. Hidden files, and those whose names say that they are markers or
/// still being written, count only if named alone. None if the file or the folder is not there.
std::optional<Listing> list_files(const std::string& uri);

/// Whether a file at `path`, which need not be there yet, would be among those. Both are absolute.
bool would_list(const std::string& uri, const std::string& path);

/// Changes whenever one of those files does. Empty if one is so new that it could change again unnoticed. A
/// file or folder that is not there is an `InputError`.
std::string listing_signature(const std::string& uri);

}  // namespace deltaic::connectors
