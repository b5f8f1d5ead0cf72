#pragma once

#include "connectors/contract/settings.hpp"
#include "connectors/stores/http_client.hpp"
#include "streams/host/host.hpp"
#include "streams/sources/other_store.hpp"
#include "streams/sources/transfer.hpp"

namespace deltaic::streams {

/// Keeps a source equal to a table of another store, which it reads from a folder or over HTTP.
class StoreMirror {
 public:
  /// The settings must outlive it.
  StoreMirror(const connectors::SourceSettings& settings, duckdb::DatabaseInstance& duckdb);

  /// Gives a new source the columns, the key and the write mode of the original.
  void describe(store::Definition& source);
  /// Applies one whole transfer, and moves `cursor`. If it throws, the caller rolls back. While following, it
  /// waits out an outage by doing nothing.
  RefreshReport pull(Host& host, store::Transaction& transaction, store::ObjectId source,
                     std::string& cursor);

 private:
  void fetch(const std::optional<std::string>& cursor, TransferReader& reader);
  RefreshReport apply_transfer(Host& host, store::Transaction& transaction, store::ObjectId source,
                               std::string& cursor);

  const connectors::SourceSettings& settings_;
  std::optional<OtherStore> folder_;
  std::optional<connectors::HttpClient> server_;
  bool has_answered_ = false;
};

}  // namespace deltaic::streams
