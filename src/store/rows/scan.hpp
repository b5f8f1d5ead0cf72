#pragma once

#include <limits>
#include <span>

#include "store/catalog/transaction.hpp"
#include "store/rows/piece_format.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {

/// A half-open range of row ids.
struct RowIdRange {
  RowId first = 0;
  RowId end = std::numeric_limits<RowId>::max();
};

/// Some of an object's rows, past or present, as parts that threads can read independently.
class Scan {
 public:
  /// `columns` may hold `kRowIdColumn`, and repeats. Rows that fail a restriction may be left out.
  Scan(const Transaction& transaction, Object object, std::span<const std::size_t> columns,
       std::vector<Restriction> restrictions = {});
  /// For upkeep, which may outlast its client.
  Scan(Storage& storage, Client* client, Object object, std::span<const std::size_t> columns);

  /// These add parts. The current rows come in the order of their ids, and from the locator if the
  /// restrictions name their keys.
  void add_current_rows(RowIdRange ids = {});
  void add_segment(const Segment& segment, RowIdRange ids = {});
  void add_deleted_rows(const Change& change, RowIdRange ids, Weight weight);
  /// The current rows with these keys, in their canonical encoding. Requires `can_look_up_keys`.
  void add_rows_with_keys(const std::vector<std::string>& keys);
  bool can_look_up_keys() const;
  /// Adds the current rows if the restrictions name their keys, and returns whether they do.
  bool add_rows_by_key();

  std::size_t parts() const { return parts_.size(); }
  /// Safe from any thread. The reader must not outlive this object.
  std::unique_ptr<RowReader> open(std::size_t part) const;
  /// Reads every part, on all cores if that pays. It needs a client.
  void run(const Consumer& consumer) const;
  /// Reads every part in turn, on this thread.
  void read_in_order(const std::function<void(duckdb::DataChunk&)>& consume) const;

 private:
  struct Part {
    /// Without any ids, the part is `found_`.
    Piece piece;
    RowIdRange ids;
    bool has_dead_rows = false;
    Weight weight = 1;
  };
  class PartReader;
  class FoundReader;
  std::optional<std::vector<std::string>> restricted_keys() const;

  Storage& storage_;
  Client* client_;
  Object object_;
  std::vector<std::size_t> columns_;
  std::vector<Restriction> restrictions_;
  std::vector<Part> parts_;
  /// The rows that the locator has given, by id.
  std::vector<std::pair<RowId, const char*>> found_;
};

}  // namespace deltaic::store
