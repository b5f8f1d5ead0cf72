#pragma once

#include <duckdb/main/query_result_stream.hpp>

#include "sql/session.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::sql {

/// The rows of a query, which are computed as they are asked for. Destroy it before its session runs another
/// statement or ends its transaction.
class RowStream {
 public:
  /// `plan` is released once the query has ended.
  RowStream(Session& session, duckdb::unique_ptr<duckdb::QueryResult> submitted, std::shared_ptr<void> plan)
      : session_(session),
        plan_(std::move(plan)),
        reading_(session.transaction().storage().blobs()),
        rows_(std::move(submitted)) {}
  RowStream(const RowStream&) = delete;
  RowStream& operator=(const RowStream&) = delete;

  /// DuckDB would wait for the tasks that run, and one may never give another row.
  ~RowStream() {
    if (!rows_.IsOpen()) return;
    session_.interrupt();
    rows_.Close();
    session_.clear_interrupt();
  }

  std::vector<std::string> names() const { return duckdb::IdentifiersToStrings(rows_.GetNames()); }
  const Types& types() const { return rows_.GetTypes(); }

  /// Null at the end. Throws errors as our classes.
  duckdb::unique_ptr<duckdb::DataChunk> next() {
    auto chunk = rows_.Fetch();
    reading_.check();
    if (rows_.HasError()) rethrow(rows_.GetErrorObject());
    return chunk;
  }

 private:
  Session& session_;
  std::shared_ptr<void> plan_;
  BlobSpace::Reading reading_;
  duckdb::QueryResultStream<> rows_;
};

}  // namespace deltaic::sql
