#include "connectors/formats/formatter.hpp"

namespace deltaic::connectors {
namespace {

/// An empty text is quoted, which tells it from NULL.
void append_csv_field(std::string_view text, std::string& out) {
  if (!text.empty() && text.find_first_of(",\"\r\n#") == std::string_view::npos) {
    out += text;
    return;
  }
  out += '"';
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

class CsvFormatter final : public Formatter {
 public:
  CsvFormatter(duckdb::ClientContext& context, const std::vector<std::string>& names) : context_(context) {
    for (const auto& name : names) {
      if (!header_.empty()) header_ += ',';
      append_csv_field(name, header_);
    }
    header_ += '\n';
  }

  std::string header() const override { return header_; }

  void append(duckdb::DataChunk& rows, std::string& out) override {
    std::vector<duckdb::Vector> columns;
    columns.reserve(rows.ColumnCount());
    for (auto& column : rows.data) {
      columns.push_back(flat_cast(context_, column, duckdb::LogicalType::VARCHAR, rows.size()));
    }
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (const auto& column : columns) {
        if (!duckdb::FlatVector::IsNull(column, row)) append_csv_field(text_at(column, row), out);
        out += ',';
      }
      out.back() = '\n';
    }
  }

 private:
  duckdb::ClientContext& context_;
  std::string header_;
};

}  // namespace

std::unique_ptr<Formatter> csv_formatter(duckdb::ClientContext& context,
                                         const std::vector<std::string>& names) {
  return std::make_unique<CsvFormatter>(context, names);
}

}  // namespace deltaic::connectors
