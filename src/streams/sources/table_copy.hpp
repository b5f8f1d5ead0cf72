// Writing the blocks of a `DatabaseInput` to the source of one table.
#pragma once

#include "connectors/contract/database_input.hpp"
#include "store/rows/table_writer.hpp"
#include "streams/sources/intake.hpp"

namespace deltaic::streams {

/// A snapshot has numbers with more digits after the point than the columns that it was given.
struct NeedsWiderColumns : connectors::StartAgain {
  NeedsWiderColumns(std::size_t of_table, std::vector<store::Column> wanted)
      : StartAgain("its numbers need a greater scale", of_table), columns(std::move(wanted)) {}

  std::vector<store::Column> columns;
};

/// Gives a source the columns of a snapshot that is to replace its rows. It keeps its key only if that is the
/// same.
void reshape_source(store::Transaction& transaction, store::ObjectId source,
                    const connectors::TableShape& shape);

/// For one transaction of the store. A change that the source's rows cannot take is a `StartAgain`, since a
/// snapshot may get past it.
class TableCopy {
 public:
  /// `number` is that of its blocks' table.
  TableCopy(Host& host, store::Transaction& transaction, store::ObjectId source, std::size_t number);

  /// It holds them until `write_changes`.
  void add_changes(connectors::Block block) { arrivals_.emplace_back(std::move(block)); }
  void write_changes();

  /// With a shape, the snapshot takes the place of all rows. `next` gives its blocks, to one thread at a
  /// time.
  void write_snapshot(const std::optional<connectors::TableShape>& shape,
                      const std::function<std::optional<connectors::Block>()>& next);

  const RefreshReport& report() const { return report_; }

 private:
  /// As it is with any column that is not listed, but with all listed, so that no value is second-guessed.
  connectors::SourceSettings exact_settings(const connectors::Schema& schema) const;
  void decode_changes();
  /// The columns that the faults of a block ask for.
  std::vector<store::Column> columns_for(const Arrival& arrival, const connectors::Schema& schema) const;
  store::WriteCounts write_by_value();

  Host& host_;
  store::Transaction& transaction_;
  store::ObjectId source_;
  std::size_t number_;
  connectors::SourceSettings settings_;
  Arrivals arrivals_;
  RefreshReport report_;
};

}  // namespace deltaic::streams
