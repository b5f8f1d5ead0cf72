#pragma once

#include "base/hash.hpp"
#include "index/sorter.hpp"
#include "operators/operator.hpp"
#include "plan/node.hpp"
#include "zset/encoding.hpp"

namespace deltaic::operators {

/// How rows lie in an index: the key, then the sort keys, then the other columns that are kept. A column
/// that can be read back from the key or the sort keys is not written again.
class Layout {
 public:
  struct Part {
    plan::ColumnId column;
    duckdb::LogicalType type;
    bool descending = false;
    /// Whether the column's value is read from here.
    bool readable = true;
  };

  /// `input` are the columns of the batches to encode.
  Layout(const plan::Plan& plan, const plan::Columns& input, const plan::Columns& key,
         const plan::Order& order, const plan::Columns& kept);
  /// Just these columns, in turn.
  static Layout plain(const plan::Plan& plan, const plan::Columns& columns) {
    return {plan, columns, {}, {}, columns};
  }
  /// The same, but all of them count as the key, which spreads the rows evenly.
  static Layout spread(const plan::Plan& plan, const plan::Columns& columns);

  const std::vector<Part>& parts() const { return parts_; }
  std::size_t key_parts() const { return key_parts_; }
  /// The part from which a kept column is read.
  std::size_t part_of(plan::ColumnId column) const;
  RowEncoder encoder() const { return RowEncoder(fields_, key_parts_); }
  /// The same for batches that have a column for each part.
  RowEncoder encoder_of_parts() const;
  /// This layout, with more columns after each entry. It is only for reading, and for `encoder_of_parts`.
  Layout followed_by(const Layout& rest) const;
  /// The same for its key alone.
  Layout key_followed_by(const Layout& rest) const;

  /// The first `parts` parts of an entry.
  std::string_view prefix(std::string_view entry, std::size_t parts) const;
  std::string_view key(std::string_view entry) const { return prefix(entry, key_parts_); }
  std::string_view part(std::string_view entry, std::size_t part) const;
  /// The sort key of this number.
  std::string_view sort_key(std::string_view entry, std::size_t number) const {
    return part(entry, key_parts_ + number);
  }

  /// A row that is NULL in every part.
  const char* nulls() const { return nulls_.data(); }

 private:
  std::vector<Part> parts_;
  std::vector<Field> fields_;
  std::size_t key_parts_;
  std::string nulls_;
};

/// Gathers batches into an index of one layout.
class Collector {
 public:
  Collector(const Layout& layout, BlobSpace& blobs) : layout_(layout), sorter_(blobs) {}

  /// Takes only the rows in which the column at `filter`, if any, is true.
  void add(Worker worker, const Batch& batch, std::optional<std::size_t> filter = std::nullopt);
  /// Takes only the rows that are `wanted`, which is told the entry, its key and its number in the batch.
  template <class Wanted>
  [[gnu::flatten]] void add_if(Worker worker, const Batch& batch, Wanted wanted) {
    constexpr std::size_t kEntriesAtOnce = 128;
    RowEncoder& encoder = encoders_.get(worker, layout_.encoder());
    encoder.encode(batch.rows);
    std::array<Entry, kEntriesAtOnce> entries;
    for (std::size_t i = 0, count = batch.size(); i < count;) {
      std::size_t taken = 0;
      for (; i < count && taken < entries.size(); ++i) {
        entries[taken] = {hash32(encoder.key(i)), encoder.row(i), batch.weights[i]};
        taken += wanted(entries[taken], encoder.key(i), i) ? 1 : 0;
      }
      sorter_.add(worker, std::span(entries).first(taken));
    }
  }
  /// Takes every entry of an index of the same layout, times +1 or -1.
  void add(const Index& index, Weight sign);
  Index finish() { return sorter_.finish(); }

 private:
  const Layout& layout_;
  Sorter sorter_;
  PerWorker<RowEncoder> encoders_;
};

/// Runs an operator, and returns its change, consolidated.
Index collect(Step& step, const Operator& input, const Layout& layout);

/// For an index that gains many runs within one step. Those before `first_free` are left to the commit.
void merge_due_runs(Index& index, BlobSpace& blobs, std::size_t first_free = 0);

/// Reads a BOOLEAN column, with NULL as false.
class Flags {
 public:
  /// Without a column, every flag is set.
  Flags(const duckdb::DataChunk& rows, std::optional<std::size_t> column) : present_(column.has_value()) {
    if (column) rows.data[*column].ToUnifiedFormat(format_);
  }

  bool all_set() const { return !present_; }
  bool operator[](std::size_t row) const {
    if (!present_) return true;
    const auto at = format_.sel->get_index(row);
    return format_.validity.RowIsValid(at) && format_.data[at] != 0;
  }

 private:
  bool present_;
  duckdb::UnifiedVectorFormat format_;
};

}  // namespace deltaic::operators
