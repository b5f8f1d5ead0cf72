#pragma once

#include <mutex>
#include "operators/operator.hpp"

namespace deltaic::operators {

/// The changes of tables, decoded once for all the views that are refreshed together. Their inputs must not
/// change while it lives. Safe from any thread.
class DecodedChanges {
 public:
  explicit DecodedChanges(const store::Transaction& transaction) : transaction_(transaction) {}

  /// As `store::scan_changes`. False, with nothing given, if the change is too large to hold.
  bool give(const store::ObjectPtr& table, const store::Position& since, std::span<const std::size_t> columns,
            const Consumer& out);

 private:
  struct Change {
    explicit Change(MemoryBudget& memory) : claim(memory) {}

    std::mutex mutex;
    MemoryBudget::Claim claim;
    std::uint64_t bytes = 0;
    bool is_too_large = false;
    /// The deleted rows are first.
    std::optional<std::size_t> rows;
    std::size_t deleted = 0;
    std::map<std::size_t, duckdb::Vector> columns;
  };

  bool decode(Change& change, const store::ObjectPtr& table, const store::Position& since,
              std::span<const std::size_t> columns) const;

  const store::Transaction& transaction_;
  std::mutex mutex_;
  std::map<std::pair<store::ObjectId, std::uint64_t>, Change> changes_;
};

}  // namespace deltaic::operators
