#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "deltaic/arrow.hpp"

namespace deltaic {

/// One cell or parameter. `std::monostate` is NULL.
using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string>;

enum class Format : std::uint8_t { kTable, kNdjson, kCsv };

inline constexpr std::uint64_t kAllRows = UINT64_MAX;

/// How much of a result a table for a person shows.
struct TableLimits {
  std::uint64_t rows = kAllRows;
  /// Whether half of those are the last rows.
  bool shows_end = false;
  /// In characters; zero is no limit. Long cells are cut, and then the middle columns are left out.
  std::size_t width = 0;
  std::size_t cell_width = 0;
};

class CellVisitor;
namespace database {
class ResultBuilder;
}

/// The rows of one statement. It can be read any number of times, also after its store has closed.
class DELTAIC_API Result {
 public:
  struct Data;
  explicit Result(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  const std::vector<std::string>& columns() const;
  /// The SQL type of each column.
  std::vector<std::string> types() const;
  std::uint64_t row_count() const;
  /// False for a statement such as `CREATE` or `INSERT`, whose result is at most a count.
  bool is_query() const;

  /// A column that Arrow's plain types cannot hold exactly, such as `TIMETZ`, comes as its SQL text. A store
  /// that is handed these rows sees their own types.
  Rows arrow() const;
  /// For small results. A value that `Value` cannot hold exactly comes as its SQL text.
  std::vector<std::vector<Value>> fetchall() const;
  void visit(CellVisitor& visitor, std::uint64_t limit = kAllRows) const;
  /// Writes the first `limit` rows. NDJSON and CSV are spelled as DuckDB's `COPY TO` spells them.
  void write(std::ostream& out, Format format, std::uint64_t limit = kAllRows) const;
  void write_table(std::ostream& out, const TableLimits& limits) const;

 private:
  friend class QueryStream;
  friend class database::ResultBuilder;
  std::shared_ptr<const Data> data_;
};

}  // namespace deltaic
