#pragma once

#include "sql/writer.hpp"
#include "store/rows/restriction.hpp"

namespace deltaic::sql {

/// An `INSERT` of values, or an `UPDATE` or `DELETE` whose condition names the keys of its rows. DuckDB binds
/// it, but its optimizer and its pipelines, which would cost several times the write, are left out.
///
/// Make and run it inside a transaction of the context.
class DirectWrite {
 public:
  /// Takes a bound plan if it has such a shape, and is otherwise null.
  static std::unique_ptr<DirectWrite> of(duckdb::ClientContext& context,
                                         duckdb::unique_ptr<duckdb::LogicalOperator>& plan);

  /// Whether it holds for later statements too, and not only for the time of this one.
  bool can_run_again() const { return can_run_again_; }

  /// Returns the number of rows affected. With nothing, the keys were not named and nothing has changed.
  std::optional<std::uint64_t> run(duckdb::ClientContext& context, store::Transaction& transaction) const;

 private:
  void write(duckdb::ClientContext& context, duckdb::DataChunk& rows, std::size_t stage,
             Writer& writer) const;

  duckdb::unique_ptr<duckdb::LogicalOperator> root_;
  /// From the scan or the values up: filters and projections.
  duckdb::LogicalOperator* source_ = nullptr;
  std::vector<const duckdb::LogicalOperator*> stages_;
  std::vector<std::size_t> scanned_columns_;
  std::vector<store::Restriction> restrictions_;
  WritePlan plan_;
  bool can_run_again_ = true;
};

}  // namespace deltaic::sql
