#pragma once

#include "streams/sources/file_writer.hpp"

namespace deltaic::streams {

/// `write_files` for a source with a key.
std::unique_ptr<FileWriter> write_keyed_files(store::Transaction& transaction, store::ObjectId source,
                                              const connectors::SourceSettings& settings, SourceState& state,
                                              const store::FileSet& replaced);

}  // namespace deltaic::streams
