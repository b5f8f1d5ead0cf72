#include "connectors/formats/text_table.hpp"

#include <duckdb/common/box_renderer.hpp>
#include <duckdb/common/types/column/column_data_collection.hpp>
#include <ostream>
#include "connectors/formats/formatter.hpp"
#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::string_view kEllipsis = "…";
constexpr std::size_t kColumnGap = 3;
/// Before a column is cut to less, others are left out.
constexpr std::size_t kNarrowestCut = 12;
/// Where cells are cut, the rows that are shown share so many lines.
constexpr std::size_t kLinesOfCutTable = 200;

std::size_t display_width(const std::string& line) {
  duckdb::idx_t position = 0;
  duckdb::idx_t width = 0;
  duckdb::BoxRenderer::TruncateValue(line, SIZE_MAX, position, width);
  return width;
}

std::string cut_to(const std::string& line, std::size_t most) {
  if (line.size() <= most || display_width(line) <= most) return line;
  duckdb::idx_t position = 0;
  duckdb::idx_t width = 0;
  return duckdb::BoxRenderer::TruncateValue(line, most - 1, position, width).append(kEllipsis);
}

class TextTable {
 public:
  TextTable(const std::vector<std::string>& names, const duckdb::vector<duckdb::LogicalType>& types,
            std::size_t cell_width, std::size_t cell_lines)
      : columns_(names.size()), cell_width_(cell_width), cell_lines_(cell_lines) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      columns_[i].numeric = types[i].IsNumeric();
      add_cell(columns_[i], names[i]);
    }
    end_row();
    header_lines_ = lines_;
    for (Column& column : columns_) column.header_width = std::exchange(column.width, 0);
  }

  /// The rows of a chunk from `first` to before `end`.
  void append(duckdb::ClientContext& context, duckdb::DataChunk& rows, std::size_t first, std::size_t end) {
    if (first >= end) return;
    std::vector<duckdb::Vector> texts;
    texts.reserve(rows.ColumnCount());
    for (auto& column : rows.data)
      texts.push_back(flat_cast(context, column, duckdb::LogicalType::VARCHAR, rows.size()));
    for (std::size_t row = first; row < end; ++row) {
      for (std::size_t i = 0; i < texts.size(); ++i)
        add_cell(columns_[i], duckdb::FlatVector::IsNull(texts[i], row) ? "NULL" : text_at(texts[i], row));
      end_row();
    }
  }

  void append_gap() {
    for (Column& column : columns_) add_cell(column, "·");
    end_row();
  }

  /// Returns how many columns are left out. No number is cut.
  std::size_t fit(std::size_t width) {
    for (Column& column : columns_) {
      column.least_width = std::max(column.numeric ? column.width : 0, kNarrowestCut);
      column.width = std::max(column.width, column.header_width);
      column.least_width = std::min(column.least_width, column.width);
    }
    const std::size_t all = columns_.size();
    std::size_t left_out = 0;
    const auto fits = [&](std::size_t Column::* measure) {
      std::size_t sum = left_out > 0 ? 1 + kColumnGap : 0;
      for (const Column& column : columns_) sum += column.*measure + kColumnGap;
      return sum <= width + kColumnGap;
    };
    for (; columns_.size() > 1 && !fits(&Column::least_width); ++left_out)
      columns_.erase(columns_.begin() + std::ssize(columns_) / 2);
    while (!fits(&Column::width)) {
      Column& widest = *std::ranges::max_element(columns_, {}, [](const Column& column) {
        return column.width > column.least_width ? column.width : 0;
      });
      if (widest.width <= widest.least_width) break;
      --widest.width;
    }
    if (columns_.size() < all) {
      columns_.insert(columns_.begin() + (std::ssize(columns_) + 1) / 2,
                      {.width = 1, .lines = std::vector(lines_, std::string(kEllipsis))});
    }
    return left_out;
  }

  void write(std::ostream& out) const {
    for (std::size_t line = 0; line < header_lines_; ++line) write_line(out, line);
    for (const auto& column : columns_) {
      if (&column != columns_.data()) out << "─┼─";
      for (std::size_t i = 0; i < column.width; ++i) out << "─";
    }
    out << '\n';
    for (std::size_t line = header_lines_; line < lines_; ++line) write_line(out, line);
  }

 private:
  struct Column {
    bool numeric = false;
    std::size_t width = 0;
    std::size_t header_width = 0;
    std::size_t least_width = 0;
    /// One for each line of the table: a cell with line breaks takes several.
    std::vector<std::string> lines;
  };

  void add_cell(Column& column, std::string_view text) const {
    for (std::size_t start = 0, lines = 1; start < text.size() && lines <= cell_lines_; ++lines) {
      const auto end = std::min(text.find('\n', start), text.size());
      std::string line = printable(text.substr(start, end - start));
      start = end + 1;
      if (lines == cell_lines_ && start < text.size()) line += kEllipsis;
      column.lines.push_back(column.numeric ? line : cut_to(line, cell_width_));
      column.width = std::max(column.width, display_width(column.lines.back()));
    }
  }

  void end_row() {
    ++lines_;
    for (const auto& column : columns_) lines_ = std::max(lines_, column.lines.size());
    for (auto& column : columns_) column.lines.resize(lines_);
  }

  void write_line(std::ostream& out, std::size_t line) const {
    std::string text;
    for (const auto& column : columns_) {
      const std::string cell = cut_to(column.lines[line], column.width);
      const auto padding = column.width - std::min(column.width, display_width(cell));
      if (&column != columns_.data()) text += " │ ";
      text.append(column.numeric ? padding : 0, ' ').append(cell).append(column.numeric ? 0 : padding, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    out << text << '\n';
  }

  std::vector<Column> columns_;
  std::size_t cell_width_;
  std::size_t cell_lines_;
  std::size_t header_lines_ = 0;
  std::size_t lines_ = 0;
};

}  // namespace

void write_text_table(std::ostream& out, duckdb::ClientContext& context,
                      const std::vector<std::string>& names, const duckdb::ColumnDataCollection& rows,
                      const TableLimits& limits) {
  const auto or_any = [](std::size_t limit) { return limit == 0 ? SIZE_MAX / 2 : limit; };
  const std::uint64_t total = rows.Count();
  const std::uint64_t shown = std::min(total, limits.rows);
  const std::uint64_t last = limits.shows_end && shown < total ? shown / 2 : 0;
  const std::size_t cell_width = std::min(or_any(limits.cell_width), or_any(limits.width));
  const std::size_t cell_lines =
      cell_width == or_any(0) ? cell_width : 1 + kLinesOfCutTable / std::max<std::uint64_t>(1, shown);
  TextTable table(names, rows.Types(), cell_width, cell_lines);
  const auto append = [&](std::uint64_t first, std::uint64_t end) {
    std::uint64_t start = 0;
    for (auto& chunk : rows.Chunks()) {
      if (start >= end) break;
      table.append(context, chunk, first - std::min(first, start),
                   std::min<std::uint64_t>(chunk.size(), end - start));
      start += chunk.size();
    }
  };
  append(0, shown - last);
  if (last > 0) {
    table.append_gap();
    append(total - last, total);
  }
  const std::size_t left_out = table.fit(or_any(limits.width));
  table.write(out);
  out << '(';
  if (shown < total) out << (last > 0 ? "" : "first ") << shown << " of ";
  out << total << (total == 1 ? " row" : " rows");
  if (left_out > 0) out << ", " << names.size() - left_out << " of " << names.size() << " columns";
  out << ")\n";
}

}  // namespace deltaic::connectors
