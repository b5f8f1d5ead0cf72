// A piece is inline (see inline_piece.hpp) or a file of columns (see store/columns/column_file.hpp), whose
// last column has the ids unless they were counted.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <limits>
#include "store/catalog/object.hpp"
#include "store/rows/restriction.hpp"

namespace deltaic::store {

class Storage;

/// The rows of one piece, in memory.
struct PieceRows {
  const duckdb::ColumnDataCollection& rows;
  /// If set, the ids count up from here. Otherwise they are the last column of `rows`.
  std::optional<RowId> first_id;

  /// How many columns there are beside the ids.
  std::size_t columns() const { return rows.ColumnCount() - (first_id ? 0 : 1); }
  /// Visits the rows with their ids, as a flat last column.
  void for_each(const std::function<void(const duckdb::DataChunk&)>& visit) const;
};

/// Gives rows a batch at a time, on one thread.
class RowReader {
 public:
  virtual ~RowReader() = default;
  /// At least one row, or null at the end. They are lent until the next call.
  virtual duckdb::DataChunk* next() = 0;
};

/// A half-open range of row ids.
struct RowIdRange {
  RowId first = 0;
  RowId end = std::numeric_limits<RowId>::max();

  bool overlaps(const Piece& piece) const { return piece.first_row_id < end && piece.end_row_id > first; }
  bool operator==(const RowIdRange&) const = default;
};

/// What to read of a piece.
struct PieceRequest {
  /// Columns of the piece's layout, in ascending order.
  std::vector<std::size_t> columns;
  /// Whether the row id follows them. It must, if there are none.
  bool row_ids = false;
  /// On those columns, in the layout's types. Rows that fail one may be left out.
  std::vector<Restriction> restrictions;
  /// So may the rows with other ids.
  RowIdRange ids;
};

std::unique_ptr<RowReader> read_piece(Storage& storage, const Piece& piece, const Layout& layout,
                                      const PieceRequest& request);

}  // namespace deltaic::store
