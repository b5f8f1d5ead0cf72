#pragma once

#include "store/rows/table_writer.hpp"
#include "streams/sources/intake.hpp"
#include "streams/sources/source_state.hpp"

namespace deltaic::streams {

/// One change to a source of files: the rows of some files go, and new rows come. A row that a file has both
/// before and after is left alone. It spills, and nothing shows before `finish`. The source's columns must
/// not change until then.
class FileWriter {
 public:
  virtual ~FileWriter() = default;

  /// Takes the blocks of each file in their order.
  virtual void add(const Arrival& arrival) = 0;
  virtual store::WriteCounts finish() = 0;
};

/// Its arguments must outlive it.
std::unique_ptr<FileWriter> write_files(store::Transaction& transaction, store::ObjectId source,
                                        const connectors::SourceSettings& settings, SourceState& state,
                                        const store::FileSet& replaced);

}  // namespace deltaic::streams
