// Where records begin and end in the text of a file.
#pragma once

#include "connectors/contract/block.hpp"
#include "connectors/formats/csv_layout.hpp"

namespace deltaic::connectors {

struct Framing {
  /// These numbers are stored.
  enum class Kind : std::uint8_t {
    kUnknown,
    kJsonLines,
    /// Objects that may span lines or share one.
    kJsonObjects,
    /// The same, in one array.
    kJsonArray,
    kCsv,
    kParquet,
    kAvro,
  };

  Kind kind = Kind::kUnknown;
  char delimiter = ',';
  char line_end = '\n';
  /// As for `CsvFields`. Zero until some record has told it.
  char escape = 0;
  /// That of the text in which a file's offset counts. Empty if it was not noted.
  std::string encoding;
};

/// Of a text that is JSON. Unknown while its start is too short to tell.
Framing::Kind json_framing(std::string_view head);

/// Adds the whole records of `text` that are not blank, and returns where the rest starts. `line` is the
/// number of the first line, and afterwards of that rest. With `is_last` the text ends for good, so there is
/// no rest, but for the end of an array. CSV has `width` columns; empty fields for all of them are a record.
std::size_t find_records(std::string_view text, const Framing& framing, std::size_t width, bool is_last,
                         std::uint64_t& line, std::vector<Block::Record>& records);

}  // namespace deltaic::connectors
