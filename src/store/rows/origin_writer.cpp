#include "store/rows/origin_writer.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include "base/hash.hpp"

namespace deltaic::store {

OriginWriter::OriginWriter(Transaction& transaction, ObjectId object)
    : transaction_(transaction), rows_(transaction, object), encoded_(transaction.blobs()) {}

void OriginWriter::insert(const Origin& origin, duckdb::DataChunk& rows) {
  rows_.insert(0, rows);
  log_.add(origin, rows.size());
}

void OriginWriter::insert(const Origin& origin, const RowFormat& format, std::string_view row,
                          Weight copies) {
  format_ = &format;
  origins_.try_emplace(origin.file, origin);
  entry_.assign(reinterpret_cast<const char*>(&origin.file), sizeof origin.file).append(row);
  // The low bits spare the sorter most comparisons. Files that share the high ones only need more entries.
  constexpr int kRowBits = 18;
  const auto hash = static_cast<std::uint32_t>(origin.file << kRowBits) | (hash32(row) >> (32 - kRowBits));
  encoded_.add(0, {hash, entry_, copies});
}

void OriginWriter::erase_files(const FileSet& files) {
  read_rows_from(transaction_, transaction_.get(object().id), files, std::array{kRowIdColumn},
                 [&](const Origin&, duckdb::DataChunk& ids) {
                   ids.Flatten();
                   rows_.erase({duckdb::FlatVector::GetData<RowId>(ids.data[0]), ids.size()});
                 });
}

void OriginWriter::insert_encoded_rows() {
  const std::vector<std::size_t> columns = all_columns(object());
  duckdb::DataChunk rows;
  rows.Initialize(duckdb::Allocator::DefaultAllocator(), object().contents.layout().types);
  std::vector<const char*> positions;
  const auto flush = [&] {
    format_->decode(positions, columns, rows);
    rows_.insert(0, rows);
    positions.clear();
  };
  Cursor cursor(encoded_.finish());
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    const Entry& entry = cursor.entry();
    log_.add(origins_.at(load<FileNumber>(entry.bytes.data())), entry.weight);
    for (Weight copy = 0; copy < entry.weight; ++copy) {
      if (positions.size() == kBatchRows) flush();
      positions.push_back(entry.bytes.data() + sizeof(FileNumber));
    }
  }
  flush();
}

WriteCounts OriginWriter::finish() {
  if (format_ != nullptr) insert_encoded_rows();
  const WriteCounts counts = rows_.finish();
  log_.save(transaction_, object().id);
  return counts;
}

}  // namespace deltaic::store
