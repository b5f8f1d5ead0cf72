#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include <duckdb/common/types/column/column_data_collection.hpp>

#include "store/catalog/object.hpp"

namespace deltaic::store {

class Storage;

/// Cuts a stream of rows into pieces. Full pieces are written on other threads while more rows come, and a
/// producer waits when every core has one. One worker's rows keep their order.
class PieceWriter {
 public:
  /// Sees each row once its id is known. Calls with different workers may overlap.
  using Observer = std::function<void(Worker, const duckdb::DataChunk& rows, const RowId* ids)>;

  /// Writes in the object's current layout. With `first_new_id` it numbers the rows from there, and otherwise
  /// they bring their ids as a last column.
  PieceWriter(Storage& storage, const Object& object, std::optional<RowId> first_new_id,
              Observer observer = {});
  PieceWriter(const PieceWriter&) = delete;
  PieceWriter& operator=(const PieceWriter&) = delete;
  ~PieceWriter();

  /// Workers may call at once.
  void add(Worker worker, duckdb::DataChunk& rows);
  /// Call when no worker is running.
  std::vector<Piece> finish();

 private:
  struct Buffer {
    duckdb::unique_ptr<duckdb::ColumnDataCollection> rows;
    duckdb::ColumnDataAppendState state;
    /// The first rows, while they are few and no others have come.
    duckdb::DataChunk few;
  };
  void collect(Buffer& buffer, duckdb::DataChunk& rows);
  void collect_few(Buffer& buffer);
  /// Nothing if they do not fit inline.
  std::optional<Piece> write_few(const duckdb::DataChunk& rows) const;
  void write_later(duckdb::unique_ptr<duckdb::ColumnDataCollection> rows, bool is_full = false);
  std::optional<RowId> take_ids(std::uint64_t count);
  /// With `spread`, the observer sees the rows on another core while they are written.
  Piece write(Worker worker, const duckdb::ColumnDataCollection& rows, std::optional<RowId> first_id,
              bool spread) const;

  Storage& storage_;
  std::string name_;
  Types types_;
  std::size_t layout_;
  std::optional<RowId> next_id_;
  Observer observer_;
  std::size_t piece_bytes_;
  /// How many pieces fill at once. Under a tight memory limit workers share them, and take turns.
  unsigned lanes_;
  std::mutex sharing_;
  MemoryBudget::Claim claim_;
  PerWorker<Buffer> buffers_;
  std::atomic<bool> has_rows_ = false;
  std::mutex mutex_;
  std::vector<std::shared_future<Piece>> pieces_;
};

}  // namespace deltaic::store
