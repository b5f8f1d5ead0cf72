#include "connectors/formats/text_table.hpp"

#include <ostream>

#include <duckdb/common/box_renderer.hpp>

#include "connectors/formats/formatter.hpp"
#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

std::size_t display_width(const std::string& line) {
  duckdb::idx_t position = 0;
  duckdb::idx_t width = 0;
  duckdb::BoxRenderer::TruncateValue(line, SIZE_MAX, position, width);
  return width;
}

}  // namespace

TextTable::TextTable(duckdb::ClientContext& context, const std::vector<std::string>& names,
                     const duckdb::vector<duckdb::LogicalType>& types)
    : context_(context), columns_(names.size()) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    columns_[i].numeric = types[i].IsNumeric();
    add_cell(columns_[i], names[i]);
  }
  end_row();
  header_lines_ = lines_;
}

void TextTable::append(duckdb::DataChunk& rows) {
  std::vector<duckdb::Vector> texts;
  texts.reserve(rows.ColumnCount());
  for (auto& column : rows.data) {
    texts.push_back(flat_cast(context_, column, duckdb::LogicalType::VARCHAR, rows.size()));
  }
  for (std::size_t row = 0; row < rows.size(); ++row) {
    for (std::size_t i = 0; i < texts.size(); ++i) {
      add_cell(columns_[i], duckdb::FlatVector::IsNull(texts[i], row) ? "NULL" : text_at(texts[i], row));
    }
    end_row();
  }
  rows_ += rows.size();
}

void TextTable::add_cell(Column& column, std::string_view text) {
  for (std::size_t start = 0; start < text.size();) {
    const auto end = std::min(text.find('\n', start), text.size());
    column.lines.push_back(printable(text.substr(start, end - start)));
    column.width = std::max(column.width, display_width(column.lines.back()));
    start = end + 1;
  }
}

void TextTable::end_row() {
  ++lines_;
  for (const auto& column : columns_) lines_ = std::max(lines_, column.lines.size());
  for (auto& column : columns_) column.lines.resize(lines_);
}

void TextTable::write_line(std::ostream& out, std::size_t line) const {
  std::string text;
  for (const auto& column : columns_) {
    const auto& cell = column.lines[line];
    const auto padding = column.width - display_width(cell);
    if (&column != columns_.data()) text += " │ ";
    text.append(column.numeric ? padding : 0, ' ').append(cell).append(column.numeric ? 0 : padding, ' ');
  }
  text.erase(text.find_last_not_of(' ') + 1);
  out << text << '\n';
}

void TextTable::write(std::ostream& out, std::size_t total) const {
  for (std::size_t line = 0; line < header_lines_; ++line) write_line(out, line);
  for (const auto& column : columns_) {
    if (&column != columns_.data()) out << "─┼─";
    for (std::size_t i = 0; i < column.width; ++i) out << "─";
  }
  out << '\n';
  for (std::size_t line = header_lines_; line < lines_; ++line) write_line(out, line);
  out << '(';
  if (rows_ < total) out << "first " << rows_ << " of ";
  out << total << (total == 1 ? " row)\n" : " rows)\n");
}

}  // namespace deltaic::connectors
