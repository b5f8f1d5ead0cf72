#pragma once

#include <deque>

#include "connectors/postgres/pg_records.hpp"

namespace deltaic::connectors {

/// Copies the rows of some leaves, as the open transaction of a connection sees them.
class PgSnapshot {
 public:
  struct Part {
    /// As in `Block::table`.
    std::size_t number = 0;
    PgTable table;
    std::shared_ptr<const RecordFormat> format;
  };

  /// It locks the leaves of the parts' tables, since one that is truncated or rewritten would seem empty to
  /// an earlier snapshot. So the catalog must be as it was before the transaction began, once this has
  /// returned.
  PgSnapshot(PgConnection& connection, std::deque<Part> parts);

  /// Each part gives at least one block. After the last it ends the transaction.
  std::optional<Block> read(std::size_t bytes);

 private:
  /// False once the first part has no more rows.
  bool fill(Block& block, std::size_t bytes);

  PgConnection& connection_;
  std::deque<Part> parts_;
  /// Of the first part.
  std::size_t leaves_begun_ = 0;
  std::uint64_t rows_ = 0;
  bool is_copying_ = false;
};

}  // namespace deltaic::connectors
