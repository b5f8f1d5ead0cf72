#pragma once

#include "store/catalog/object_records.hpp"
#include "store/catalog/refresh_log.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::server {

/// How one table, source, view or sink is doing.
struct ObjectStatus {
  store::ObjectPtr object;
  /// The places in the survey of what it reads, all of them before its own.
  std::vector<std::size_t> inputs;
  bool is_stale = false;
  /// The changed rows of its inputs that it has yet to read.
  std::uint64_t lag_rows = 0;
  /// What a source had yet to read after its last round.
  std::uint64_t lag_bytes = 0;
  std::uint64_t lag_messages = 0;
  std::uint64_t state_bytes = 0;
  /// Null if it has turned no row away.
  store::ObjectPtr rejects;
  /// Those that the store remembers, oldest first.
  std::vector<store::RefreshEntry> refreshes;

  bool is_failing() const { return !object->progress.error.empty(); }
  std::uint64_t rejected_rows() const { return rejects ? rejects->contents.rows : 0; }
  /// None until it has started.
  std::optional<store::Time> watermark() const;
};

/// Every object that users see, each after its inputs.
std::vector<ObjectStatus> survey(const store::Transaction& transaction);

}  // namespace deltaic::server
