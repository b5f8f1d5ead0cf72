#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/input_file.hpp"

namespace deltaic::connectors {

/// Where a CSV file's table begins and how it is divided. DuckDB's own sniffer may skip rows that do not
/// fit without a word, so we find this ourselves and then have the file read strictly.
struct CsvLayout {
  char delimiter = ',';
  /// Lines above the header: blank ones, titles, and Excel's `sep=`.
  std::size_t skipped_lines = 0;
  /// Whether the header has a space after every delimiter, which then belongs to the delimiter.
  bool spaced = false;
  /// Distinct, and none empty.
  std::vector<std::string> columns;
  /// The numbers of the columns that the header gave no name.
  std::vector<std::size_t> unnamed;
};

CsvLayout find_layout(const InputFile& file, std::optional<char> delimiter, const Warn& warn);

}  // namespace deltaic::connectors
