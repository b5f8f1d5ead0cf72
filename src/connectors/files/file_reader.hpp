#pragma once

#include "connectors/contract/surroundings.hpp"
#include "connectors/files/file_mark.hpp"

namespace deltaic::connectors {

/// Reads on in one file, and moves its mark. What it is made from must outlive it.
class FileReader {
 public:
  virtual ~FileReader() = default;

  /// The next records from before `mark.status.size`, or none at that end. With `is_whole` the file will not
  /// grow.
  virtual std::optional<Block> read(std::size_t bytes, bool is_whole) = 0;
  /// At the end: whether something half written is left.
  virtual bool is_waiting() const = 0;
  /// How many of the file's bytes the mark depends on.
  virtual std::uint64_t bytes_used() const = 0;
};

/// For a file of any format. `path` is where DuckDB can open it too.
std::unique_ptr<FileReader> read_file(const OpenFile& file, const std::string& path, FileMark& mark,
                                      const SourceSettings& settings, Surroundings& surroundings);

std::unique_ptr<FileReader> read_avro_file(const OpenFile& file,
                                           std::vector<Block::FolderValue> folder_values, FileMark& mark,
                                           const SourceSettings& settings);

std::unique_ptr<FileReader> read_parquet_file(const OpenFile& file, const std::string& path,
                                              std::vector<Block::FolderValue> folder_values, FileMark& mark,
                                              Surroundings& surroundings);

}  // namespace deltaic::connectors
