// Reading an object's rows and changes as Z-sets. Batches hold the wanted columns, in the order given; there
// may be none. Large scans call the consumer from several workers, so do not scan from inside `parallel_for`.
#pragma once

#include <span>

#include "store/catalog/transaction.hpp"
#include "store/rows/restriction.hpp"

namespace deltaic::store {

/// Among the wanted columns, this stands for the row's id, a BIGINT.
inline constexpr std::size_t kRowIdColumn = SIZE_MAX;
/// And this for the name of the file that the row came from, a VARCHAR.
inline constexpr std::size_t kFileColumn = SIZE_MAX - 1;

/// The type of a wanted column.
inline duckdb::LogicalType column_type(const Object& object, std::size_t column) {
  if (column == kRowIdColumn) return duckdb::LogicalType::BIGINT;
  return column == kFileColumn ? duckdb::LogicalType::VARCHAR : object.definition->columns[column].type;
}

/// Conditions that the caller will apply to the rows. A scan may use them to leave out rows that fail one.
/// Each `BoundReferenceExpression` in them counts among the wanted columns.
using FilterHints = std::span<const duckdb::Expression* const>;

/// For expressions whose references count among these columns, which must outlive it.
ColumnOf by_reference(std::span<const std::size_t> columns);

/// Gives each current row with weight +1.
void scan_rows(const Transaction& transaction, const Object& object, std::span<const std::size_t> columns,
               FilterHints hints, const Consumer& consumer);

/// Gives what turns the rows as of `since` into the current ones, in any order. A row that was inserted after
/// `since` and deleted again does not appear. Equal rows with different ids are not netted.
/// Requires `object.has_history_since(since)`.
void scan_changes(const Transaction& transaction, const ObjectPtr& object, const Position& since,
                  std::span<const std::size_t> columns, const Consumer& consumer);

/// The numbers of all of an object's columns.
std::vector<std::size_t> all_columns(const Object& object);

}  // namespace deltaic::store
