#pragma once

#include <optional>
#include <string>
#include <vector>

#include "connectors/contract/settings.hpp"
#include "connectors/contract/surroundings.hpp"

namespace deltaic::connectors {

/// Where a CSV file's table begins and how it is divided.
struct CsvLayout {
  char delimiter = ',';
  /// As for `CsvFields`.
  char escape = '"';
  /// Records above the header: blank ones, titles, and Excel's `sep=`.
  std::size_t skipped_records = 0;
  bool has_header = true;
  /// Whether the header has a space after every delimiter, which then belongs to the delimiter.
  bool spaced = false;
  /// Distinct, and none empty.
  std::vector<std::string> columns;
  /// Without the columns at the end that the header gave no name, which a record may lack.
  std::size_t named_width = 0;
  /// Whether the start of the file had a record below the header.
  bool has_rows = false;
};

/// What was found when a file was first read, and must not change as it grows.
struct CsvChoice {
  char delimiter = ',';
  std::size_t skipped_records = 0;
};

/// `head` is the start of the text. None if that has only blank lines.
std::optional<CsvLayout> find_layout(const std::string& file, std::string_view head,
                                     const SourceSettings& settings, char escape,
                                     std::optional<CsvChoice> choice, const Warn& warn);

}  // namespace deltaic::connectors
