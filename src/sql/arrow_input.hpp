/// Rows that a caller hands in as an Arrow stream, as DuckDB's chunks or as a table of a query.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <duckdb.hpp>

#include "deltaic/arrow.hpp"
#include "zset/batch.hpp"

namespace deltaic::sql {

/// Reads a stream once, in order, without running a query. Whatever is wrong with the stream is an
/// `InputError`, as are two columns whose names differ only in case.
class ArrowReader {
 public:
  ArrowReader(duckdb::ClientContext& context, Rows rows);
  ~ArrowReader();

  const std::vector<std::string>& names() const;
  const Types& types() const;
  /// The next rows, at least one and at most `kBatchRows`, or null at the end. They are lent until the next
  /// call, and may point into the stream's own memory.
  duckdb::DataChunk* next();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// While it lives, queries on `connection` can read `rows` as the table `name`, any number of times.
/// It reads the whole stream when it is made, and touches neither the catalog nor the transaction. A table
/// of the catalog with the same name hides it, so the caller should refuse such a name.
class NamedRows {
 public:
  using Collection = duckdb::shared_ptr<duckdb::ColumnDataCollection>;

  NamedRows(duckdb::Connection& connection, std::string name, Rows rows);
  NamedRows(duckdb::ClientContext& context, std::string name, const std::vector<std::string>& columns,
            Collection rows);
  NamedRows(const NamedRows&) = delete;
  NamedRows& operator=(const NamedRows&) = delete;
  ~NamedRows();

 private:
  void show(std::string name, const std::vector<std::string>& columns, Collection rows);

  duckdb::ClientContext& context_;
  const duckdb::ReplacementScanData* table_;
};

}  // namespace deltaic::sql
