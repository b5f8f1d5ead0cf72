#pragma once

#include <map>

#include "connectors/files/open_file.hpp"

namespace deltaic::connectors {

/// By path.
using Listing = std::map<std::string, FileStatus>;

/// The files of a path, a folder or a glob. Hidden files, and those whose names say that they are markers or
/// still being written, count only if named alone. None if the file or the folder is not there.
std::optional<Listing> list_files(const std::string& uri);

/// Whether it is standard input or another stream that can be read only once.
bool is_pipe(const std::string& uri);
/// Whether it is a pipe or a file, and neither a folder nor a glob.
bool names_one_file(const std::string& uri);
/// The path of one of a URI's files below the URI's folder, as `_file` gives it.
std::string name_in(const std::string& uri, const std::string& path);

/// The part of a URI before the first name with a wildcard.
std::string folder_of_glob(const std::string& uri);

/// Whether a file at `path`, which need not be there yet, would be among those. Both are absolute.
bool would_list(const std::string& uri, const std::string& path);

}  // namespace deltaic::connectors
