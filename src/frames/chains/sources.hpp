// The start of a chain: the files at an address, or the rows of a table, as records.
#pragma once

#include "frames/chains/address.hpp"
#include "frames/chains/chain_run.hpp"

namespace deltaic::frames::chains {

struct DatasetName {
  store::Name name;
  std::optional<std::uint64_t> version;
};

/// These throw a `QueryError` for options that do not fit the source, and do no work.
void check_storage(const ReadOptions& options);
void check_dataset(database::Connection& connection, const DatasetName& dataset, const ReadOptions& options);

/// For a chain with `keep_deleted` whose sources have been read: refuses to drop what was kept of another.
void check_kept_records(const ChainRun& run, const store::Transaction& transaction);

Relation read_storage(ChainRun& run, const Address& address, const ReadOptions& options);
Relation read_dataset(ChainRun& run, const DatasetName& dataset, const ReadOptions& options);

}  // namespace deltaic::frames::chains
