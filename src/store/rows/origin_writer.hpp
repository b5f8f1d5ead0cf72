#pragma once

#include "index/sorter.hpp"
#include "store/rows/origins.hpp"
#include "store/rows/row_format.hpp"
#include "store/rows/row_writer.hpp"

namespace deltaic::store {

/// A `RowWriter`, for one thread, that also notes which file each new row came from.
class OriginWriter {
 public:
  OriginWriter(Transaction& transaction, ObjectId object);

  /// As it was before this change.
  const Object& object() const { return rows_.object(); }

  void insert(const Origin& origin, duckdb::DataChunk& rows);
  /// Takes encoded rows in any order, and stores those of each file together. All calls give one format.
  void insert(const Origin& origin, const RowFormat& format, std::string_view row, Weight copies = 1);
  void erase(RowId id) { rows_.erase({&id, 1}); }
  void erase_files(const FileSet& files);

  WriteCounts finish();

 private:
  void insert_encoded_rows();

  Transaction& transaction_;
  RowWriter rows_;
  OriginLog log_;
  /// An entry is a file's number, and then a row.
  Sorter encoded_;
  const RowFormat* format_ = nullptr;
  std::unordered_map<FileNumber, Origin> origins_;
  std::string entry_;
};

}  // namespace deltaic::store
