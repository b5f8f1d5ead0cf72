#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include <duckdb.hpp>

namespace deltaic::connectors {

/// Lays rows out in aligned columns for a person to read. Control characters are shown as escapes, so
/// stored text cannot steer the terminal.
class TextTable {
 public:
  TextTable(duckdb::ClientContext& context, const std::vector<std::string>& names,
            const duckdb::vector<duckdb::LogicalType>& types);

  void append(duckdb::DataChunk& rows);
  /// `total` counts the rows that were left out too.
  void write(std::ostream& out, std::size_t total) const;

 private:
  struct Column {
    bool numeric = false;
    std::size_t width = 0;
    /// One for each line of the table: a cell with line breaks takes several.
    std::vector<std::string> lines;
  };

  static void add_cell(Column& column, std::string_view text);
  void end_row();
  void write_line(std::ostream& out, std::size_t line) const;

  duckdb::ClientContext& context_;
  std::vector<Column> columns_;
  std::size_t header_lines_ = 0;
  std::size_t lines_ = 0;
  std::size_t rows_ = 0;
};

}  // namespace deltaic::connectors
