// Which file each row of an object came from. Rows that arrive together get consecutive ids, so nothing is
// stored with a row: `Contents::origins` has an entry wherever the file changes from one id to the next.
// Its hash is the complement of that id without its low bits, and its bytes are the complement of the id, the
// file's number and its name. So later ids come first, and a seek finds the entry that holds for a row.
#pragma once

#include <unordered_map>
#include "index/cursor.hpp"
#include "store/catalog/origin.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::store {

/// Finds the origins of an object's rows, past or present, on one thread. Descending ids are quickest.
class OriginFinder {
 public:
  explicit OriginFinder(const Contents& contents) : cursor_(contents.origins) {}

  /// The result lasts as long as the finder.
  const Origin& find(RowId id);
  /// Gives `names`, which is fresh or reset, the name for each id. That of an unknown file is NULL.
  void name(duckdb::Vector& ids, std::size_t count, duckdb::Vector& names);

 private:
  Cursor cursor_;
  std::unordered_map<FileNumber, Origin> known_;
  /// The last result, and ids that it is known to hold for.
  const Origin* last_ = nullptr;
  RowIdRange last_ids_;
};

/// Collects the origins of rows in the order in which they are added to an object.
class OriginLog {
 public:
  void add(const Origin& origin, std::uint64_t rows);
  /// Call once those rows are the object's last.
  void save(Transaction& transaction, ObjectId object);

 private:
  std::vector<std::pair<Origin, std::uint64_t>> stretches_;
};

struct OriginStretch {
  Origin origin;
  RowIdRange ids;
};
/// They cover all the ids that the object has given out, in order.
std::vector<OriginStretch> list_origins(const Contents& contents);

/// Shows some columns of the current rows that came from these files, in the order of their ids.
void read_rows_from(const Transaction& transaction, const ObjectPtr& object, const FileSet& files,
                    std::span<const std::size_t> columns,
                    const std::function<void(const Origin&, duckdb::DataChunk&)>& consume);

}  // namespace deltaic::store
