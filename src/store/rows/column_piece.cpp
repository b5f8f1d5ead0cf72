#include "store/rows/column_piece.hpp"

#include <numeric>

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/check.hpp"
#include "store/columns/column_file.hpp"

namespace deltaic::store {
namespace {

/// Past this many of a block's rows, decoding them all is quicker than picking some.
constexpr std::size_t kMostChosenRows = kBlockRows / 8;

std::uint64_t key_of(const duckdb::Value& value) {
  duckdb::Vector vector(value, duckdb::count_t(1));
  vector.Flatten();
  std::uint64_t key = 0;
  const auto read = [&]<class T>(T /*value*/) {
    key = order_key(*reinterpret_cast<const T*>(duckdb::FlatVector::GetData(vector)));
  };
  if (!with_fixed_size(value.type(), read)) read(duckdb::string_t());
  return key;
}

KeyRange keys_allowed(const Restriction& restriction) {
  using enum duckdb::ExpressionType;
  KeyRange keys;
  for (const duckdb::Value& value : restriction.values) keys.add(key_of(value));
  const auto comparison = restriction.comparison;
  if (comparison == COMPARE_LESSTHAN || comparison == COMPARE_LESSTHANOREQUALTO) keys.least = 0;
  if (comparison == COMPARE_GREATERTHAN || comparison == COMPARE_GREATERTHANOREQUALTO)
    keys.greatest = UINT64_MAX;
  return keys;
}

/// Skips the blocks that the restrictions rule out, and decodes only the rows that they leave if those are
/// few.
class ColumnPieceReader final : public RowReader {
 public:
  ColumnPieceReader(const Piece& piece, const Types& layout, const PieceRequest& request)
      : piece_(piece), file_(*piece.blob) {
    check(file_.rows() == piece.rows && file_.columns() - layout.size() <= 1,
          "a piece does not have the rows and columns that it should");
    Types types;
    for (const std::size_t column : request.columns)
      columns_.emplace_back(file_, column, types.emplace_back(layout[column]));
    if (request.row_ids) types.emplace_back(duckdb::LogicalType::BIGINT);
    if (request.row_ids && file_.columns() > layout.size())
      columns_.emplace_back(file_, layout.size(), types.back());
    rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types);
    if (!piece.has_gaps() && file_.columns() == layout.size()) {
      next_block_ = std::max<RowId>(request.ids.first - piece.first_row_id, 0) / kBlockRows;
      end_block_ = std::min<RowId>(request.ids.end - piece.first_row_id - 1, piece.rows - 1) / kBlockRows + 1;
    } else if (request.row_ids) {
      allowed_[request.columns.size()] = {order_key(request.ids.first), order_key(request.ids.end - 1)};
    }
    for (const Restriction& restriction : request.restrictions) {
      if (!has_order_keys(layout[restriction.column])) continue;
      const std::size_t wanted =
          std::ranges::find(request.columns, restriction.column) - request.columns.begin();
      KeyRange& keys = allowed_.try_emplace(wanted, KeyRange{0, UINT64_MAX}).first->second;
      keys = keys.within(keys_allowed(restriction));
    }
  }

  duckdb::DataChunk* next() override {
    while (next_block_ < end_block_) {
      const std::size_t block = next_block_++;
      if (!choose_rows(block)) continue;
      const std::size_t count = chosen_.empty() ? file_.rows_in(block) : chosen_.size();
      for (std::size_t i = 0; i < columns_.size(); ++i) {
        if (std::ranges::count(decoded_, i) > 0) continue;
        chosen_.empty() ? columns_[i].read(block, rows_.data[i]) : columns_[i].gather(chosen_, rows_.data[i]);
      }
      if (rows_.ColumnCount() > columns_.size()) count_ids(block, count);
      rows_.SetChildCardinality(count);
      return &rows_;
    }
    return nullptr;
  }

 private:
  /// False if no row is wanted. It leaves `chosen_` empty for all of them.
  bool choose_rows(std::size_t block) {
    for (const auto& [column, keys] : allowed_) {
      if (keys.within(columns_[column].keys_in(block)).empty()) return false;
    }
    rows_.Reset();
    decoded_.clear();
    for (const auto& [column, keys] : allowed_) {
      if (const KeyRange held = columns_[column].keys_in(block); held.within(keys) == held) continue;
      if (!narrows(block, column, keys)) continue;
      rows_.Reset();
      decoded_.clear();
      return !chosen_.empty();
    }
    chosen_.clear();
    return true;
  }

  /// Whether few rows have such keys. Those are then the chosen ones.
  bool narrows(std::size_t block, std::size_t column, KeyRange keys) {
    const auto choose = [&]<class T>(T /*value*/) {
      columns_[column].read(block, rows_.data[column]);
      decoded_.push_back(column);
      const auto* values = reinterpret_cast<const T*>(duckdb::FlatVector::GetData(rows_.data[column]));
      std::array<std::uint32_t, kMostChosenRows> found;
      std::size_t count = 0;
      for (std::size_t i = 0, rows = file_.rows_in(block); i < rows && count < kMostChosenRows; ++i) {
        found[count] = static_cast<std::uint32_t>(block * kBlockRows + i);
        count += order_key(values[i]) - keys.least <= keys.greatest - keys.least;
      }
      chosen_.assign(found.begin(), found.begin() + count);
    };
    return with_fixed_size(rows_.data[column].GetType(), choose) && chosen_.size() < kMostChosenRows;
  }

  void count_ids(std::size_t block, std::size_t count) {
    const RowId first = piece_.first_row_id + static_cast<RowId>(block * kBlockRows);
    auto* ids = duckdb::FlatVector::GetDataMutable<RowId>(rows_.data.back());
    if (chosen_.empty()) std::iota(ids, ids + count, first);
    for (const std::uint32_t row : chosen_) *ids++ = piece_.first_row_id + row;
  }

  Piece piece_;
  ColumnFile file_;
  std::vector<ColumnFile::Reader> columns_;
  /// By the place among those.
  std::map<std::size_t, KeyRange> allowed_;
  std::size_t next_block_ = 0;
  std::size_t end_block_ = file_.blocks();
  /// By their numbers in the file.
  std::vector<std::uint32_t> chosen_;
  /// The columns that `rows_` already has in full.
  std::vector<std::size_t> decoded_;
  duckdb::DataChunk rows_;
};

}  // namespace

std::unique_ptr<RowReader> read_column_piece(const Piece& piece, const Types& layout,
                                             const PieceRequest& request) {
  return std::make_unique<ColumnPieceReader>(piece, layout, request);
}

}  // namespace deltaic::store
