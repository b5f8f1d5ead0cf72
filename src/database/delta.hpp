#pragma once

#include <optional>

#include "database/result_builder.hpp"
#include "store/rows/sorted_rows.hpp"

namespace deltaic::database {

/// Makes a `Delta` of a change whose equal rows are netted.
class DeltaBuilder {
 public:
  DeltaBuilder(duckdb::ClientContext& context, const store::Definition& table, BlobSpace& scratch);

  /// The flag is of the whole change.
  void add(const Batch& batch, bool may_have_deletes);
  Delta finish(bool is_full, store::Version version);

 private:
  std::vector<std::size_t> columns_;
  std::vector<std::size_t> key_;
  ResultBuilder zset_;
  ResultBuilder upserts_;
  ResultBuilder deletes_;
  store::RowSorter keys_;
};

/// The net change to an object's rows since a position. It is a full one if there is no position, or the
/// changelog no longer reaches it.
Delta read_delta(duckdb::ClientContext& context, const store::Transaction& transaction,
                 const store::Object& object, const std::optional<store::Position>& since);

/// Where an object's changelog stood at a version, if it reaches back that far.
std::optional<store::Position> position_at(const store::Transaction& transaction, const store::Object& object,
                                           store::Version version);

}  // namespace deltaic::database
