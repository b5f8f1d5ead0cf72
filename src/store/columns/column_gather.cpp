// Reading single rows of a file of columns. Each costs one cache miss, and many are waited for at once.
#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector/string_vector.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>

#include <ranges>
#include "store/columns/column_texts.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {

using duckdb::FlatVector;

void ColumnFile::Reader::gather(std::span<const std::uint32_t> rows, duckdb::Vector& out,
                                std::size_t first) try {
  for (const std::uint32_t row : rows) {
    if (row >= file_.rows_) throw Malformed{};
    const BlockEntry block = entry(row / kBlockRows);
    file_.view_.prefetch(block.bytes.start + block.null_bytes + block.packing.place_of(row % kBlockRows));
  }
  if (with_fixed_size(type_, [&]<class T>(T /*value*/) { gather_numbers<T>(rows, out, first); })) return;
  type_.InternalType() == duckdb::PhysicalType::VARCHAR ? gather_texts(rows, out, first)
                                                        : gather_nested(rows, out, first);
} catch (const Malformed&) {
  file_.fail();
}

std::optional<std::uint32_t> ColumnFile::Reader::find(std::int64_t value) const try {
  const auto blocks = std::views::iota(std::size_t{0}, file_.blocks());
  const auto number = std::ranges::partition_point(
      blocks, [&](std::size_t block) { return keys_in(block).greatest < order_key(value); });
  if (number == blocks.end()) return std::nullopt;

  const BlockEntry block = entry(*number);
  const auto value_of = [&](std::size_t row) { return static_cast<std::int64_t>(integer(block, row)); };
  const auto rows = std::views::iota(std::size_t{0}, file_.rows_in(*number));
  const auto row = std::ranges::lower_bound(rows, value, {}, value_of);
  if (row == rows.end() || value_of(*row) != value) return std::nullopt;
  return static_cast<std::uint32_t>(*number * kBlockRows + *row);
} catch (const Malformed&) {
  file_.fail();
}

inline bool ColumnFile::Reader::is_null(const BlockEntry& block, std::size_t row) const {
  return block.null_bytes > 0 && (word_at(block.bytes.start + row / 8) >> row % 8 & 1) == 0;
}

std::string_view ColumnFile::Reader::text(const BlockEntry& block, std::size_t rows, std::size_t row) const {
  const std::uint64_t start = row == 0 ? 0 : integer(block, row - 1);
  return file_.bytes({block.bytes.start + block.null_bytes + block.packing.bytes_for(rows) + start,
                      integer(block, row) - start});
}

template <class T>
void ColumnFile::Reader::gather_numbers(std::span<const std::uint32_t> rows, duckdb::Vector& out,
                                        std::size_t first) const {
  T* const values = reinterpret_cast<T*>(FlatVector::GetDataMutable(out)) + first;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const BlockEntry block = entry(rows[i] / kBlockRows);
    const std::size_t row = rows[i] % kBlockRows;
    if (is_null(block, row)) FlatVector::SetNull(out, first + i, true);
    if constexpr (std::is_integral_v<T>) {
      values[i] = static_cast<T>(integer(block, row));
    } else if constexpr (std::is_floating_point_v<T>) {
      values[i] = float_of<T>(integer(block, row), block.detail);
    } else {
      const std::uint64_t place =
          block.bytes.start + block.null_bytes + block.packing.bytes_for(file_.rows_in(rows[i] / kBlockRows));
      const BlockEntry second{.bytes = {place + sizeof(Packing)},
                              .packing = load<Packing>(file_.bytes({place, sizeof(Packing)}).data())};
      put(put(reinterpret_cast<char*>(values + i), integer(block, row)), integer(second, row));
    }
  }
}

void ColumnFile::Reader::gather_texts(std::span<const std::uint32_t> rows, duckdb::Vector& out,
                                      std::size_t first) {
  auto* const values = FlatVector::GetDataMutable<duckdb::string_t>(out) + first;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const BlockEntry block = entry(rows[i] / kBlockRows);
    const std::size_t row = rows[i] % kBlockRows;
    std::string_view found = "";
    if (head_.entries > 0 ? integer(block, row) >= head_.entries : is_null(block, row)) {
      FlatVector::SetNull(out, first + i, true);
    } else if (head_.entries > 0) {
      found = text(head_.shared, head_.entries, integer(block, row));
    } else {
      found = text(block, file_.rows_in(rows[i] / kBlockRows), row);
    }
    if (block.detail > 0) found = texts().expand(found);
    values[i] = duckdb::string_t(found.data(), static_cast<std::uint32_t>(found.size()));
    if (block.detail > 0) values[i] = duckdb::StringVector::AddStringOrBlob(out, values[i]);
  }
}

void ColumnFile::Reader::gather_nested(std::span<const std::uint32_t> rows, duckdb::Vector& out,
                                       std::size_t first) {
  std::string encoded;
  std::vector<std::size_t> starts;
  for (const std::uint32_t row : rows) {
    const BlockEntry block = entry(row / kBlockRows);
    const std::string_view found = text(block, file_.rows_in(row / kBlockRows), row % kBlockRows);
    starts.push_back(encoded.size());
    encoded += block.detail > 0 ? texts().expand(found) : found;
  }
  encoded.append(kDecodePadding, '\0');
  std::vector<const char*> positions;
  positions.reserve(starts.size());
  for (const std::size_t start : starts) positions.push_back(encoded.data() + start);

  duckdb::Vector decoded(type_, rows.size());
  decode_column(positions.data(), rows.size(), decoded);
  FlatVector::SetSize(decoded, rows.size());
  duckdb::VectorOperations::Copy(decoded, out, rows.size(), 0, first);
}

}  // namespace deltaic::store
