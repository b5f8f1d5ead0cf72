#include "store/rows/key_check.hpp"

#include "deltaic/error.hpp"
#include "store/rows/index_probe.hpp"
#include "store/rows/row_fetcher.hpp"
#include "store/rows/row_format.hpp"
#include "store/rows/row_index.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {
namespace {

/// Checks one range of hashes.
class KeyChecker {
 public:
  KeyChecker(const Transaction& transaction, const Object& object, const NewKeys& keys,
             const std::function<void(RowId)>& skip)
      : transaction_(transaction),
        object_(object),
        keys_(keys),
        skip_(skip),
        fetcher_(object, columns_to_compare()),
        stored_(keys.stored) {}

  void check(HashRange range) {
    IdCursor added(keys_.added.runs, range.first);
    const auto goes_on = [&] { return added.valid() && added.entry().hash <= range.last; };
    std::vector<std::uint32_t> hashes;
    std::vector<IdEntry> entries;
    while (goes_on()) {
      transaction_.check_interrupt();
      hashes.clear();
      entries.clear();
      for (; goes_on(); added.next()) {
        if (hashes.empty() || added.entry().hash != hashes.back()) {
          if (hashes.size() == kBatchRows) break;
          hashes.push_back(added.entry().hash);
        }
        entries.push_back(added.entry());
      }
      if (stored_.look_up(hashes) + entries.size() > hashes.size()) add_suspects(entries);
    }
    compare_suspects();
  }

 private:
  /// Those of the key, and then perhaps all.
  std::vector<std::size_t> columns_to_compare() const {
    std::vector<std::size_t> columns = columns_of(object_, keys_.key);
    if (keys_.skips_repeats) std::ranges::copy(all_columns(object_), std::back_inserter(columns));
    return columns;
  }

  /// The live rows that share their hash with another, the stored ones first.
  void add_suspects(std::span<const IdEntry> entries) {
    std::vector<RowId> ids;
    for (std::size_t probe = 0, next = 0; next < entries.size(); ++probe) {
      const std::uint32_t hash = entries[next].hash;
      ids.clear();
      stored_.for_each_id(probe, [&](RowId id) {
        ids.push_back(id);
        return true;
      });
      for (; next < entries.size() && entries[next].hash == hash; ++next) ids.push_back(entries[next].id);
      if (ids.size() > 1) std::erase_if(ids, [&](RowId id) { return !fetcher_.find_live(id); });
      for (std::size_t i = 0; ids.size() > 1 && i < ids.size(); ++i) {
        suspects_.push_back(ids[i]);
        starts_group_.push_back(i == 0);
        if (suspects_.size() == kBatchRows) compare_suspects();
      }
    }
  }

  void compare_suspects() {
    if (suspects_.empty()) return;
    const IndexKey& key = keys_.key;
    if (!key.expressions.empty() && !compute_) compute_ = transaction_.client().bind_key(object_, key);
    duckdb::DataChunk& rows = fetcher_.fetch(suspects_);
    const duckdb::DataChunk& values = compute_ ? compute_(rows) : rows;
    const std::size_t parts = compute_ ? key.expressions.size() : key.column_ids.size();
    std::vector<Field> fields = exact_fields(values.ColumnCount());
    for (std::size_t part = 0; part < parts; ++part) fields[part] = Field::key(part);
    RowEncoder encoder(std::move(fields), parts);
    encoder.encode(values);

    for (std::size_t i = 0; i < suspects_.size(); ++i) {
      if (starts_group_[i]) holders_.clear();
      const auto holder =
          std::ranges::find_if(holders_, [&](const auto& row) { return row.starts_with(encoder.key(i)); });
      if (holder == holders_.end()) {
        holders_.emplace_back(encoder.row(i));
      } else if (keys_.skips_repeats && *holder == encoder.row(i)) {
        skip_(suspects_[i]);
      } else {
        refuse(values, i);
      }
    }
    suspects_.clear();
    starts_group_.clear();
  }

  [[noreturn]] void refuse(const duckdb::DataChunk& values, std::size_t row) const {
    std::vector<std::string> names = keys_.key.expressions;
    for (const std::size_t column : compute_ ? std::vector<std::size_t>() : columns_of(object_, keys_.key))
      names.push_back(object_.definition->columns[column].name);
    throw ConflictError(object_.name() + ": duplicate key " +
                        describe_values(names, [&](std::size_t part) { return values.GetValue(part, row); }) +
                        (keys_.skips_repeats ? ", with other values" : ""));
  }

  const Transaction& transaction_;
  const Object& object_;
  const NewKeys& keys_;
  const std::function<void(RowId)>& skip_;
  RowFetcher fetcher_;
  IndexProbe stored_;
  KeyFunction compute_;
  std::vector<RowId> suspects_;
  std::vector<bool> starts_group_;
  /// The first row of each key that has the hash at hand.
  std::vector<std::string> holders_;
};

}  // namespace

RowIdSet check_keys(const Transaction& transaction, const Object& object, const NewKeys& keys) {
  std::mutex mutex;
  RowIdSet skipped;
  const std::function<void(RowId)> skip = [&](RowId id) {
    const std::lock_guard lock(mutex);
    skipped.insert(id);
  };
  for_each_range(keys.added.stored_entries(),
                 [&](Worker, HashRange range) { KeyChecker(transaction, object, keys, skip).check(range); });
  return skipped;
}

}  // namespace deltaic::store
