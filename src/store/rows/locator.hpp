// The index that finds an object's rows. Each entry is a row's *address* and then its id, with weight 1.
//
// With a checked primary key, the address is the key in its canonical encoding and then the other columns, so
// a change by key reads no segment. The hash is the key's. Without one, the address is the low 96 bits of the
// row's XXH3-128, little-endian, and the hash is the 32 bits above those.
#pragma once

#include <array>
#include <span>

#include "index/sorter.hpp"
#include "store/catalog/transaction.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {

/// How the rows of one object are written for its locator: any key first, and every value exactly.
class RowFormat {
 public:
  explicit RowFormat(const Definition& definition);

  bool has_key() const { return key_fields_ > 0; }
  RowEncoder encoder() const { return RowEncoder(fields_, key_fields_); }
  /// The key, and the row, that some bytes start with.
  std::string_view key_of(std::string_view bytes) const { return first_fields(bytes, key_fields_); }
  std::string_view row_of(std::string_view bytes) const { return first_fields(bytes, fields_.size()); }

  /// Decodes one row at each position into the `columns` of `out`, which is reset. Columns ascend. Each
  /// position is left at the end of its row.
  void decode(std::span<const char*> positions, std::span<const std::size_t> columns,
              duckdb::DataChunk& out) const;
  /// The key, or else the row, for a message: `id = 7, kind = 'a'`.
  std::string describe(std::string_view row) const;

 private:
  std::string_view first_fields(std::string_view bytes, std::size_t count) const;

  std::vector<std::string> names_;
  Types types_;
  std::vector<Field> fields_;
  std::size_t key_fields_ = 0;
};

/// Where a row is in a locator. It may refer to the row's bytes.
class RowAddress {
 public:
  /// `key` is empty for a format without one.
  RowAddress(std::string_view row, std::string_view key);
  RowAddress(const RowAddress&) = delete;
  RowAddress& operator=(const RowAddress&) = delete;

  std::uint32_t hash() const { return hash_; }
  std::string_view bytes() const { return bytes_; }

 private:
  std::uint32_t hash_ = 0;
  std::string_view bytes_;
  std::array<char, 12> fingerprint_{};
};

/// Turns rows into a locator's entries, all with one weight.
class LocatorBuilder {
 public:
  LocatorBuilder(const RowFormat& format, BlobSpace& space, Weight weight)
      : format_(format), sorter_(space), weight_(weight) {}

  /// `rows` starts with the object's columns. Workers may call at once.
  void add(Worker worker, const duckdb::DataChunk& rows, const RowId* ids);
  Index finish() { return sorter_.finish(); }

 private:
  struct Local {
    RowEncoder encoder;
    std::string entry;
    explicit Local(const RowFormat& format) : encoder(format.encoder()) {}
  };

  const RowFormat& format_;
  Sorter sorter_;
  Weight weight_;
  PerWorker<Local> locals_;
};

/// A locator for all of an object's rows.
Index build_locator(const Transaction& transaction, const Object& object);

/// The id in an entry whose address has this size.
RowId row_id_of(const Entry& entry, std::size_t address_size);

}  // namespace deltaic::store
