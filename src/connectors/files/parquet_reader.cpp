#include "connectors/files/file_reader.hpp"
#include "deltaic/error.hpp"
#include "deltaic/text.hpp"

namespace deltaic::connectors {
namespace {

/// Twice DuckDB's row group, since a read that starts inside one decodes some of it again.
constexpr std::uint64_t kParquetBlockRows = 245'760;

/// DuckDB takes every path as a glob.
std::string path_literal(const std::string& path) {
  std::string glob;
  for (const char c : path)
    glob += c == '*' || c == '?' || c == '[' ? std::string{'[', c, ']'} : std::string{c};
  return sql_literal(glob);
}

class ParquetReader final : public FileReader {
 public:
  ParquetReader(const OpenFile& file, const std::string& path, std::vector<Block::FolderValue> folder_values,
                FileMark& mark, Surroundings& surroundings)
      : file_(file),
        path_(path),
        folder_values_(std::move(folder_values)),
        mark_(mark),
        connection_(*surroundings.context.db) {}

  std::optional<Block> read(std::size_t /*bytes*/, bool is_whole) override {
    constexpr std::uint64_t kSmallestFile = 12;
    is_waiting_ = mark_.status.size < kSmallestFile || file_.read_at(mark_.status.size - 4, 4) != "PAR1";
    if (is_waiting_ && is_whole) throw InputError(file_.name() + " is cut off, or is not Parquet");
    if (is_waiting_ || is_at_end_) return std::nullopt;
    mark_.framing.kind = Framing::Kind::kParquet;

    const auto result = connection_.Query(
        duckdb::StringUtil::Format("FROM read_parquet(%s, hive_partitioning = false) WHERE file_row_number "
                                   ">= %d AND file_row_number < %d",
                                   path_literal(path_), mark_.offset, mark_.offset + kParquetBlockRows));
    if (result->HasError())
      throw InputError("cannot read " + file_.name() + ": " + result->GetErrorObject().RawMessage());
    Block block{.origin = file_.name() + " row", .folder_values = folder_values_, .first_row = mark_.offset};
    for (std::size_t i = 0; i < result->ColumnCount(); ++i)
      block.columns.push_back({result->GetNames()[i].GetIdentifierName(), result->GetTypes()[i]});
    if (std::ranges::count(block.columns, "file_row_number", &store::Column::name) > 0)
      throw InputError(file_.name() + " has a column named file_row_number; rename it");
    for (duckdb::DataChunk& rows : result->Collection().Chunks()) {
      auto& copy = block.rows.emplace_back(std::make_unique<duckdb::DataChunk>());
      copy->Initialize(duckdb::Allocator::DefaultAllocator(), rows.GetTypes());
      rows.Copy(*copy);
    }
    mark_.offset += result->Collection().Count();
    mark_.has_records = true;
    is_at_end_ = result->Collection().Count() < kParquetBlockRows;
    return block;
  }

  bool is_waiting() const override { return is_waiting_; }
  std::uint64_t bytes_used() const override { return mark_.has_records ? mark_.status.size : 0; }

 private:
  const OpenFile& file_;
  std::string path_;
  std::vector<Block::FolderValue> folder_values_;
  FileMark& mark_;
  duckdb::Connection connection_;
  bool is_waiting_ = false;
  bool is_at_end_ = false;
};

}  // namespace

std::unique_ptr<FileReader> read_parquet_file(const OpenFile& file, const std::string& path,
                                              std::vector<Block::FolderValue> folder_values, FileMark& mark,
                                              Surroundings& surroundings) {
  return std::make_unique<ParquetReader>(file, path, std::move(folder_values), mark, surroundings);
}

}  // namespace deltaic::connectors
