#pragma once

#include "connectors/contract/output.hpp"
#include "connectors/files/open_file.hpp"

namespace deltaic::connectors {

/// A file, which a crash leaves as if it had not happened; or a pipe or standard output, which may get a
/// delivery twice.
std::unique_ptr<Output> open_file_output(const SinkSettings& settings, const std::string& bookmark,
                                         Surroundings& surroundings);

/// Only adds lines to a file that is open. Its bookmark is the header, once the file has one.
std::unique_ptr<Output> open_line_draft(const SinkSettings& settings, std::unique_ptr<OpenFile> file,
                                        const std::string& bookmark, Surroundings& surroundings);

}  // namespace deltaic::connectors
