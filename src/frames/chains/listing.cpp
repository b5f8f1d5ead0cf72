#include "frames/chains/listing.hpp"

#include <unordered_map>

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>

#include "deltaic/text.hpp"
#include "frames/chains/workspace.hpp"
#include "frames/compiler/output.hpp"
#include "store/rows/row_writer.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::frames::chains {
namespace {

using duckdb::FlatVector;
using duckdb::LogicalType;

enum ListingColumn : std::uint8_t { kPath, kSize, kMtime, kEtag };

std::vector<store::Column> listing_columns() {
  return {{"path", LogicalType::VARCHAR},
          {"size", LogicalType::BIGINT},
          {"mtime", LogicalType::TIMESTAMP_TZ},
          {"etag", LogicalType::VARCHAR}};
}

/// The files that the table has yet to be found to hold, by their paths.
using Unseen = std::unordered_map<std::string_view, const FileEntry*>;

void erase_outdated(store::RowWriter& writer, duckdb::DataChunk& rows, Unseen& unseen) {
  rows.Flatten();
  const auto text = [&](ListingColumn column, std::size_t row) {
    const duckdb::string_t& value = FlatVector::GetData<duckdb::string_t>(rows.data[column])[row];
    return std::string_view(value.GetData(), value.GetSize());
  };
  const auto* sizes = FlatVector::GetData<std::int64_t>(rows.data[kSize]);
  const auto* times = FlatVector::GetData<std::int64_t>(rows.data[kMtime]);
  const auto is_outdated = [&](std::size_t row) {
    const auto found = unseen.find(text(kPath, row));
    if (found == unseen.end()) return true;
    const FileEntry& file = *found->second;
    if (file.size != sizes[row] || file.mtime != times[row] || file.etag != text(kEtag, row)) return true;
    unseen.erase(found);
    return false;
  };
  std::vector<store::RowId> outdated;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    if (is_outdated(row)) outdated.push_back(FlatVector::GetData<store::RowId>(rows.data.back())[row]);
  }
  writer.erase(outdated);
}

void insert_files(store::RowWriter& writer, std::span<const FileEntry* const> files) {
  duckdb::DataChunk rows;
  rows.Initialize(duckdb::Allocator::DefaultAllocator(), writer.object().definition->types());
  for (std::size_t i = 0; i < files.size(); ++i) {
    FlatVector::GetDataMutable<duckdb::string_t>(rows.data[kPath])[i] =
        duckdb::StringVector::AddString(rows.data[kPath], files[i]->path);
    FlatVector::GetDataMutable<std::int64_t>(rows.data[kSize])[i] = files[i]->size;
    FlatVector::GetDataMutable<std::int64_t>(rows.data[kMtime])[i] = files[i]->mtime;
    FlatVector::GetDataMutable<duckdb::string_t>(rows.data[kEtag])[i] =
        duckdb::StringVector::AddString(rows.data[kEtag], files[i]->etag);
  }
  rows.SetChildCardinality(files.size());
  writer.insert(0, rows);
}

void mirror(store::Transaction& transaction, const store::Object& table,
            const std::vector<FileEntry>& files) {
  Unseen unseen(files.size());
  for (const FileEntry& file : files) unseen.emplace(file.path, &file);
  store::RowWriter writer(transaction, table.id);
  std::vector<std::size_t> columns = store::all_columns(table);
  columns.push_back(store::kRowIdColumn);
  store::Scan scan(transaction, table, columns);
  scan.add_current_rows();
  scan.read_in_order([&](duckdb::DataChunk& rows) { erase_outdated(writer, rows, unseen); });

  std::vector<const FileEntry*> added;
  for (const auto& [path, file] : unseen) added.push_back(file);
  std::ranges::sort(added, {}, &FileEntry::path);
  for (std::size_t first = 0; first < added.size(); first += kBatchRows)
    insert_files(writer, std::span(added).subspan(first, std::min(kBatchRows, added.size() - first)));
  writer.finish();
}

}  // namespace

LogicalType file_type() {
  duckdb::child_list_t<LogicalType> fields;
  for (const store::Column& column : listing_columns()) fields.emplace_back(column.name, column.type);
  fields.emplace_back("source", LogicalType::VARCHAR);
  return LogicalType::STRUCT(std::move(fields));
}

store::ObjectPtr update_listing(database::Connection& connection, const Address& address,
                                const Address& origin, const ReadOptions& options) {
  const store::Name name = listing_name(origin.to_string());
  store::ObjectPtr table = find_object(connection, name);
  if (table && !options.update) return table;
  const std::vector<FileEntry> files = list_files(address, options, [&] { connection.check_interrupt(); });
  connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    table = transaction.find(name);
    if (!table) table = transaction.get(transaction.create(own_table(name, listing_columns())));
    mirror(transaction, *table, files);
    table = transaction.get(table->id);
  });
  return table;
}

std::string files_query(const Address& address, const std::string& rows) {
  return "SELECT {path: path, size: size, mtime: mtime, etag: etag, source: " + sql_literal(address.folder) +
         "} AS file FROM " + rows;
}

std::string file_at(const std::string& folder) {
  return "{path: file.path, size: file.size, mtime: file.mtime, etag: file.etag, source: " +
         sql_literal(folder) + "}";
}

}  // namespace deltaic::frames::chains
