#pragma once

#include <span>
#include <variant>
#include "store/catalog/transaction.hpp"
#include "store/rows/piece_format.hpp"
#include "store/rows/row_fetcher.hpp"
#include "store/rows/shards.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {

class SplitIds;

/// Some of an object's rows, past or present, as parts that threads can read independently. Those of a split
/// object come from its shards, and the transaction must then outlive it.
class Scan {
 public:
  /// `columns` may hold `kRowIdColumn`, and repeats. Rows that fail a restriction may be left out.
  Scan(const Transaction& transaction, ObjectPtr object, std::span<const std::size_t> columns,
       std::vector<Restriction> restrictions = {});
  Scan(const Transaction& transaction, const Object& object, std::span<const std::size_t> columns,
       std::vector<Restriction> restrictions = {})
      : Scan(transaction, std::make_shared<const Object>(object), columns, std::move(restrictions)) {}
  /// For upkeep, which may outlast its client.
  Scan(Storage& storage, Client* client, ObjectPtr object, std::span<const std::size_t> columns);

  /// These add parts. The current rows come in the order of their ids, and through an index if the
  /// restrictions name few of its keys.
  void add_current_rows(RowIdRange ids = {});
  void add_segment(const Segment& segment, RowIdRange ids = {});
  void add_piece(const Piece& piece, RowIdRange ids = {}, Weight weight = 1);
  void add_deleted_rows(const Change& change, RowIdRange ids, Weight weight);
  /// Of these dead rows, whose ids ascend, and which segments still hold.
  void add_dead_rows(std::span<const RowId> ids);

  /// These add at least the current rows that have such keys, unless a scan would be quicker, and say which.
  bool add_rows_by_key();
  bool add_rows_with_hashes(const RowIndex& index, std::vector<std::uint32_t> hashes);

  /// Adds at least the current rows with these primary keys, in their canonical encoding.
  void add_rows_with_keys(std::span<const std::string_view> keys);

  const Object& object() const { return *object_; }
  std::size_t parts() const { return parts_.size(); }
  /// +1 or -1, for each of its rows.
  Weight weight_of(std::size_t part) const { return parts_[part].weight; }
  /// About how many the parts have.
  std::uint64_t rows() const { return rows_; }

  /// Safe from any thread. The reader must not outlive this object.
  std::unique_ptr<RowReader> open(std::size_t part) const;

  /// Reads every part, on all cores if that pays. It needs a client.
  void run(const Consumer& consumer) const;
  /// Reads every part in turn, on this thread.
  void read_in_order(const std::function<void(duckdb::DataChunk&)>& consume) const;

 private:
  struct Stretch {
    Piece piece;
    /// Only if it has dead rows.
    std::optional<Segment> segment;
  };

  struct Deleted {
    std::vector<IdList> lists;
    std::uint64_t count = 0;
    std::uint64_t first_death = 0;
    std::uint64_t last_death = 0;
  };

  struct OnShards {
    /// Of the shards that have any.
    std::vector<ShardRows> rows;
    std::shared_ptr<const SplitIds> ids;
  };

  struct Part {
    std::variant<Stretch, Deleted, std::vector<Found>, OnShards> rows;
    RowIdRange ids;
    Weight weight = 1;
  };

  class StretchReader;
  class FoundReader;

  void add_found(std::vector<Found> found);
  // split_scan.cpp
  void add_current_rows_of_shards(RowIdRange ids);
  void add_deleted_rows_of_shard(const Change::Move& move, RowIdRange ids, Weight weight);
  void know_split_ids_from(RowId first);
  RowIdRange own_ids(std::size_t shard, RowIdRange ids) const;
  std::unique_ptr<RowReader> open(const OnShards& part) const;

  const Transaction* transaction_ = nullptr;
  std::shared_ptr<const SplitIds> split_ids_;
  Storage& storage_;
  Client* client_;
  ObjectPtr object_;
  std::vector<std::size_t> columns_;
  std::vector<Restriction> restrictions_;
  std::vector<Part> parts_;
  std::uint64_t rows_ = 0;
};

/// Past this many, a scan is quicker.
std::uint64_t most_look_ups(const Object& object);

/// The indexes of which the restrictions name the keys, each with the values of its parts.
using NamedKeys = std::pair<const RowIndex*, std::vector<const std::vector<duckdb::Value>*>>;
std::vector<NamedKeys> named_keys(const Object& object, std::span<const Restriction> restrictions);

}  // namespace deltaic::store
