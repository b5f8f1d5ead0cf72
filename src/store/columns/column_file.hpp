// Rows by column, in blocks of 2,048 that give any value without decoding its neighbours.
//
//   file     its columns; the place of each one's head; 16 zero bytes; the numbers of rows and of columns
//   column   its symbols or its dictionary, if it has either; its blocks; a `ColumnHead`; their `BlockEntry`s
//   block    if it has NULLs, a bit for each row, set for a value; packed integers (packing.hpp); any more
//
// What the integers are, and what follows them, goes by the column:
//
//   numbers  the values. For 128 bits they are the first 64, and a `Packing` and the others follow. With
//            scale 0 a float is its bits, and otherwise an integer over 10^(scale - 1)
//   texts    their ends in the bytes that follow, which FSST may have compressed one by one
//   codes    places in the dictionary, which is one block of texts. The place after it means NULL
//
// A nested value is a text, of its row encoding. Places, sizes and counts are u64.
#pragma once

#include <span>

#include <duckdb/common/types/column/column_data_collection.hpp>

#include "base/blob.hpp"
#include "store/columns/order_key.hpp"
#include "store/columns/packing.hpp"

namespace deltaic::store {

inline constexpr std::size_t kBlockRows = 2048;
static_assert(kBlockRows == kBatchRows, "a block is read as one batch");
inline constexpr std::size_t kMostDictionaryEntries = 16384;
inline constexpr std::array kPowersOfTen{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};

struct Extent {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
};

struct BlockEntry {
  Extent bytes;
  /// How many of those tell its NULLs.
  std::uint64_t null_bytes = 0;
  Packing packing;
  /// The scale of floats, or the size in all of texts that are compressed.
  std::uint64_t detail = 0;
  /// Of the values that are not NULL.
  KeyRange keys;
};

struct ColumnHead {
  /// Its FSST symbols, or with `entries` its dictionary.
  BlockEntry shared;
  std::uint64_t entries = 0;
};

/// There must be a row.
BlobPtr write_column_file(BlobSpace& space, const duckdb::ColumnDataCollection& rows);

/// Bytes that no writer could have made are a `StoreError` that names the file. The blob must outlive it, and
/// it serves one statement.
class ColumnFile {
 public:
  explicit ColumnFile(const Blob& blob);

  std::uint64_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }
  std::size_t blocks() const { return (rows_ + kBlockRows - 1) / kBlockRows; }
  std::size_t rows_in(std::size_t block) const { return std::min(kBlockRows, rows_ - block * kBlockRows); }

  /// Reads one column, on one thread.
  class Reader {
   public:
    Reader(const ColumnFile& file, std::size_t column, duckdb::LogicalType type);
    Reader(Reader&&) noexcept;
    ~Reader();

    KeyRange keys_in(std::size_t block) const { return entry(block).keys; }

    /// Gives all rows of a block. `out` is fresh or reset, and its texts are lent until the next call.
    void read(std::size_t block, duckdb::Vector& out);

    /// Puts any rows of the file into a flat vector from `first` on, where it must have no NULL yet. Texts
    /// may point into the blob.
    void gather(std::span<const std::uint32_t> rows, duckdb::Vector& out, std::size_t first = 0);

    /// The row that has a value, in a column of ascending BIGINTs.
    std::optional<std::uint32_t> find(std::int64_t value) const;

   private:
    struct Texts;

    std::uint64_t word_at(std::uint64_t place) const {
      if (place > file_.end_) throw Malformed{};
      return load<std::uint64_t>(file_.view_.read(place, 8));
    }
    /// In these, `row` counts in the block.
    std::uint64_t integer(const BlockEntry& block, std::size_t row) const {
      const std::uint64_t offsets = block.bytes.start + block.null_bytes;
      return block.packing.value_in(word_at(offsets + block.packing.place_of(row)), row);
    }
    BlockEntry entry(std::size_t block) const {
      return load<BlockEntry>(entries_ + block * sizeof(BlockEntry));
    }
    bool is_null(const BlockEntry& block, std::size_t row) const;
    std::string_view text(const BlockEntry& block, std::size_t rows, std::size_t row) const;
    template <class T>
    void gather_numbers(std::span<const std::uint32_t> rows, duckdb::Vector& out, std::size_t first) const;
    void gather_texts(std::span<const std::uint32_t> rows, duckdb::Vector& out, std::size_t first);
    void gather_nested(std::span<const std::uint32_t> rows, duckdb::Vector& out, std::size_t first);
    void read_codes(const Packed& packed, std::size_t rows, duckdb::Vector& out);
    Texts& texts();

    const ColumnFile& file_;
    duckdb::LogicalType type_;
    ColumnHead head_;
    const char* entries_;
    std::unique_ptr<Texts> texts_;
  };

 private:
  std::string_view bytes(Extent extent) const;
  [[noreturn]] void fail() const;

  const Blob& blob_;
  Blob::View view_;
  std::uint64_t rows_ = 0;
  std::size_t columns_ = 0;
  /// Where the places of the heads start.
  std::uint64_t end_ = 0;
};

}  // namespace deltaic::store
