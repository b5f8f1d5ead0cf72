// Rows by column, in blocks of 2,048 that give any value without decoding its neighbours.
//
//   file      its columns; the place of each one's head; 16 zero bytes; the numbers of rows and of columns
//   column    its symbols or its dictionary, if it has either; its blocks; a `ColumnHead`; a `BlockEntry` for
//   each block block     a byte that says whether it has NULLs, and if so a bit for each row, set for a
//   value. Then one of:
//     numbers   a byte of scale, and packed integers (see packing.hpp). 128 bits are packed as two lists, the
//               first 64 bits first. With scale 0 a float is its bits, and otherwise an integer over
//               10^(scale - 1)
//     texts     their size in all if FSST has compressed each, and otherwise 0; their packed ends; their
//     bytes codes     packed places in the dictionary, which is in the form of texts. The place after it
//     means NULL
//
// A nested value is a text, of its row encoding. Places, sizes and counts are u64.
#pragma once

#include <span>

#include <duckdb/common/types/column/column_data_collection.hpp>

#include "base/blob.hpp"
#include "store/columns/order_key.hpp"

namespace deltaic::store {

inline constexpr std::size_t kBlockRows = 2048;
static_assert(kBlockRows == kBatchRows, "a block is read as one batch");
inline constexpr std::size_t kMostDictionaryEntries = 16384;
inline constexpr std::array kPowersOfTen{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};

struct Extent {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
};

struct ColumnHead {
  /// Its FSST symbols, or with `entries` its dictionary.
  Extent shared;
  std::uint64_t entries = 0;
};

struct BlockEntry {
  Extent bytes;
  /// Of the values that are not NULL.
  KeyRange keys;
};

/// There must be a row.
BlobPtr write_column_file(BlobSpace& space, const duckdb::ColumnDataCollection& rows);

/// Bytes that no writer could have made are a `StoreError` that names the file. The blob must outlive it.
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
    /// Gives the `chosen` rows of a block, or without any all of them. `out` is fresh or reset, and its texts
    /// are lent until the next call.
    void read(std::size_t block, std::span<const std::uint32_t> chosen, duckdb::Vector& out);

   private:
    struct Texts;

    BlockEntry entry(std::size_t block) const;
    void read_codes(std::string_view bytes, std::size_t rows, std::span<const std::uint32_t> chosen,
                    duckdb::Vector& out);
    void read_nested(std::string_view bytes, std::size_t rows, std::span<const std::uint32_t> chosen,
                     duckdb::Vector& out);
    Texts& texts();

    const ColumnFile& file_;
    duckdb::LogicalType type_;
    std::uint64_t head_at_;
    ColumnHead head_;
    std::unique_ptr<Texts> texts_;
  };

 private:
  std::string_view bytes(Extent extent) const;
  [[noreturn]] void fail() const;

  const Blob& blob_;
  std::uint64_t rows_ = 0;
  std::size_t columns_ = 0;
  /// Where the places of the heads start.
  std::uint64_t end_ = 0;
};

}  // namespace deltaic::store
