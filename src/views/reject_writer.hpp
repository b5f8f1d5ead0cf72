#pragma once

#include <mutex>

#include <duckdb/common/types/column/column_data_collection.hpp>

#include "store/rows/origins.hpp"

namespace deltaic::views {

/// A line of JSON for each row.
std::vector<std::string> as_records(duckdb::ClientContext& context, const std::vector<std::string>& names,
                                    duckdb::DataChunk& rows);

/// Adds to what `rejects(name)` shows.
class RejectWriter {
 public:
  RejectWriter(duckdb::ClientContext& context, store::Transaction& transaction, store::ObjectId owner)
      : context_(context), transaction_(transaction), owner_(owner) {}

  /// Workers may call at once. An empty `position` is NULL.
  void add(std::string_view reason, std::string_view position, std::string_view record,
           const store::Origin& origin = {});
  /// Call when no worker is running.
  void finish();

 private:
  void flush();

  duckdb::ClientContext& context_;
  store::Transaction& transaction_;
  store::ObjectId owner_;
  std::mutex mutex_;
  duckdb::DataChunk pending_;
  std::size_t count_ = 0;
  std::optional<duckdb::ColumnDataCollection> rows_;
  store::OriginLog origins_;
};

/// Takes the records of some files out of `rejects(name)`.
void forget_rejects(store::Transaction& transaction, store::ObjectId owner, const store::FileSet& files);

}  // namespace deltaic::views
