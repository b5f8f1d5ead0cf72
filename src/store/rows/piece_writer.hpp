#pragma once

#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include <duckdb/common/types/column/column_data_collection.hpp>

#include <deque>
#include <map>
#include "store/catalog/object.hpp"

namespace deltaic::store {

class Storage;

/// Cuts a stream of rows into pieces. Full pieces are written on other threads while more rows come, and a
/// producer waits when every core has one. One producer's rows keep their order.
class PieceWriter {
 public:
  /// One producer's rows on their way to a piece.
  class Buffer {
    friend class PieceWriter;

    duckdb::unique_ptr<duckdb::ColumnDataCollection> rows_;
    duckdb::ColumnDataAppendState state_;
    std::uint64_t turn_ = 0;
  };

  /// Writes in the object's current layout. With `first_new_id` it numbers the rows from there, and otherwise
  /// they bring their ids as a last column.
  PieceWriter(Storage& storage, const Object& object, std::optional<RowId> first_new_id);
  PieceWriter(const PieceWriter&) = delete;
  PieceWriter& operator=(const PieceWriter&) = delete;
  ~PieceWriter();

  /// Workers may call at once.
  void add(Worker worker, duckdb::DataChunk& rows);

  /// For producers with buffers of their own, of which there should be at most `lanes`. Rows come out in the
  /// order of their turns. A producer calls `pass` before each further turn and at its end, with the earliest
  /// turn that any may still have.
  unsigned lanes() const { return lanes_; }
  void add(Buffer& buffer, duckdb::DataChunk& rows);
  void pass(Buffer& buffer, std::uint64_t next_turn, std::uint64_t earliest_turn);

  /// Call when no producer is running.
  std::vector<Piece> finish();

 private:
  using Rows = duckdb::unique_ptr<duckdb::ColumnDataCollection>;

  /// Rows that are being written, or that are held until their neighbours are known.
  struct Stretch {
    std::uint64_t count = 0;
    Rows held;
    std::shared_future<Piece> written;
  };

  bool is_full(const duckdb::ColumnDataCollection& rows, std::uint64_t share = 1) const;
  /// These three need the lock.
  Stretch& take(Buffer& buffer);
  void join_held(std::uint64_t below_turn);
  void write_later(Stretch& stretch, std::optional<RowId> first_id, bool was_cut);
  /// Nothing if they do not fit inline.
  std::optional<Piece> write_few() const;
  /// Rows that are to be numbered, but from an id that is not yet known, make a file.
  Piece write(const duckdb::ColumnDataCollection& rows, std::optional<RowId> first_id) const;

  Storage& storage_;
  std::string name_;
  Types types_;
  std::size_t layout_;
  std::optional<RowId> first_id_;
  std::size_t piece_bytes_;
  /// How many pieces fill at once. Under a tight memory limit workers share them, and take turns.
  unsigned lanes_;
  std::mutex sharing_;
  MemoryBudget::Claim claim_;
  PerWorker<Buffer> buffers_;

  /// The first rows while they are few, and the buffer that they belong in.
  std::atomic<bool> has_rows_ = false;
  duckdb::DataChunk few_;
  std::atomic<Buffer*> owner_of_few_ = nullptr;

  std::mutex mutex_;
  std::multimap<std::uint64_t, Stretch> stretches_;
  std::uint64_t joined_below_ = 0;
  std::size_t held_bytes_ = 0;
  std::deque<std::shared_future<Piece>> writing_;
};

}  // namespace deltaic::store
