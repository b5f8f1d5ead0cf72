// The records in the blocks of a PostgreSQL source. Both sorts have the source's columns, in their order.
//
//   a snapshot's   a line of COPY's text format
//   a change's     a `ChangeSort`, then for each column a `Cell::Sort`, and for text its size in four bytes
//   and itself
#pragma once

#include "connectors/formats/record_format.hpp"
#include "connectors/postgres/pg_catalog.hpp"

namespace deltaic::connectors {

/// The linked ones are the halves of one update, whose new row takes values from the old.
enum class ChangeSort : std::uint8_t { kInsert, kDelete, kLinkedInsert, kLinkedDelete };

struct Cell {
  /// As in the log.
  enum class Sort : char { kNull = 'n', kUnchanged = 'u', kText = 't' };

  Sort sort = Sort::kNull;
  std::string_view text;

  bool operator==(const Cell&) const = default;
};

void append_cell(const Cell& cell, std::string& record);

/// `targets` are the source's own columns. One that is text takes any value as PostgreSQL writes it.
std::shared_ptr<const RecordFormat> snapshot_format(const PgTable& table,
                                                    const std::vector<store::Column>& targets);
std::shared_ptr<const RecordFormat> change_format(const PgTable& table,
                                                  const std::vector<store::Column>& targets);

}  // namespace deltaic::connectors
