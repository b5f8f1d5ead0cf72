// Arrow's arrays into DuckDB's vectors.
//
// DuckDB's own conversion loses the offsets of nested arrays, and takes a union's type codes for positions.
// So each nested or encoded array here only works out which rows of its children it needs, and DuckDB is
// handed nothing but arrays without children.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <duckdb.hpp>
#include <duckdb/common/arrow/arrow_wrapper.hpp>

namespace deltaic::sql {

/// Some rows of an array, counted from its own offset: those that are listed, or else a run from `first`.
struct ArrowPlaces {
  /// Stands for a row that is NULL whatever the array holds.
  static constexpr std::int64_t kNull = -1;

  std::int64_t first = 0;
  std::size_t size = 0;
  std::vector<std::int64_t> listed;

  static ArrowPlaces of(std::vector<std::int64_t> rows) { return {0, rows.size(), std::move(rows)}; }
  std::int64_t operator[](std::size_t i) const {
    return listed.empty() ? first + static_cast<std::int64_t>(i) : listed[i];
  }
};

using ArrowBatch = duckdb::shared_ptr<duckdb::ArrowArrayWrapper>;

/// Reads the arrays of one field of a stream. A value that no type holds exactly is an `InputError`.
class ArrowColumn {
 public:
  virtual ~ArrowColumn() = default;

  const duckdb::LogicalType& type() const { return type_; }
  /// Fills a new flat vector that has room for the rows. `array` is part of `batch`, which the vector may
  /// then keep alive.
  void read(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows, duckdb::Vector& out);

 protected:
  explicit ArrowColumn(std::string path) : path_(std::move(path)) {}

  /// `rows` are within the array, and `kNull` where it has a NULL.
  virtual void fill(const ArrowBatch& batch, ArrowArray& array, const ArrowPlaces& rows,
                    duckdb::Vector& out) = 0;
  [[noreturn]] void refuse(const std::string& why) const;

  /// Arrow's buffers need not be aligned.
  template <class T>
  static T element(const ArrowArray& array, std::size_t buffer, std::int64_t row) {
    T value;
    std::memcpy(&value, static_cast<const char*>(array.buffers[buffer]) + (array.offset + row) * sizeof(T),
                sizeof(T));
    return value;
  }

  const std::string path_;
  duckdb::LogicalType type_;
};

/// `path` names the field in messages. The context must outlive the result.
std::unique_ptr<ArrowColumn> make_arrow_column(duckdb::ClientContext& context, ArrowSchema& schema,
                                               const std::string& path);
/// For a field that is neither nested nor encoded, or is of an extension type that DuckDB knows.
std::unique_ptr<ArrowColumn> make_arrow_leaf(duckdb::ClientContext& context, ArrowSchema& schema,
                                             const std::string& path);

/// The rows of a struct's children that make up these rows of the struct.
ArrowPlaces places_in_fields(const ArrowArray& array, const ArrowPlaces& rows);

}  // namespace deltaic::sql
