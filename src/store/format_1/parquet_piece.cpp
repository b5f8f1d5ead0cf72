#include "store/format_1/parquet_piece.hpp"

#include <numeric>

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/check.hpp"
#include "store/columns/order_key.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {
namespace {

using duckdb::ExpressionType;
using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using duckdb::PhysicalType;
using duckdb::Vector;

/// What holds a column of this type in a file, if it has no NaN.
LogicalType carrier_of(const LogicalType& type) {
  switch (type.InternalType()) {
    case PhysicalType::BOOL:
      return LogicalType::BOOLEAN;
    case PhysicalType::INT8:
      return LogicalType::TINYINT;
    case PhysicalType::INT16:
      return LogicalType::SMALLINT;
    case PhysicalType::INT32:
      return LogicalType::INTEGER;
    case PhysicalType::INT64:
      return LogicalType::BIGINT;
    case PhysicalType::UINT8:
      return LogicalType::UTINYINT;
    case PhysicalType::UINT16:
      return LogicalType::USMALLINT;
    case PhysicalType::UINT32:
      return LogicalType::UINTEGER;
    case PhysicalType::UINT64:
      return LogicalType::UBIGINT;
    case PhysicalType::FLOAT:
      return LogicalType::FLOAT;
    case PhysicalType::DOUBLE:
      return LogicalType::DOUBLE;
    case PhysicalType::INT128:
    case PhysicalType::UINT128:
    case PhysicalType::INTERVAL:
      return LogicalType::UUID;
    default:
      return type.id() == LogicalTypeId::VARCHAR ? LogicalType::VARCHAR : LogicalType::BLOB;
  }
}

bool is_row_encoded(const LogicalType& type) {
  const PhysicalType physical = type.InternalType();
  return physical == PhysicalType::LIST || physical == PhysicalType::STRUCT ||
         physical == PhysicalType::ARRAY;
}

/// Whether the carrier's values are in the same order as the type's own.
bool carrier_keeps_order(const LogicalType& type) {
  return has_order_keys(type) && (type.id() == LogicalTypeId::UUID || carrier_of(type) != LogicalType::UUID);
}

duckdb::Value as_carrier(const duckdb::Value& value, const LogicalType& carrier) {
  Vector carried(carrier, nullptr);
  carried.Reinterpret(Vector(value, duckdb::count_t(1)));
  return carried.GetValue(0);
}

std::vector<Parquet::Filter> filters_for(const PieceRequest& request, const Types& layout,
                                         const Types& stored) {
  std::vector<Parquet::Filter> filters;
  for (const auto& [column, comparison, values, parameters] : request.restrictions) {
    if (!carrier_keeps_order(layout[column]) || stored[column] != carrier_of(layout[column])) continue;
    const std::size_t wanted = std::ranges::find(request.columns, column) - request.columns.begin();
    if (values.size() == 1) {
      filters.push_back({wanted, comparison, as_carrier(values.front(), stored[column])});
      continue;
    }
    const auto [least, greatest] = std::minmax_element(values.begin(), values.end());
    filters.push_back(
        {wanted, ExpressionType::COMPARE_GREATERTHANOREQUALTO, as_carrier(*least, stored[column])});
    filters.push_back(
        {wanted, ExpressionType::COMPARE_LESSTHANOREQUALTO, as_carrier(*greatest, stored[column])});
  }
  return filters;
}

class ParquetPieceReader final : public RowReader {
 public:
  ParquetPieceReader(Parquet& parquet, const Piece& piece, const Types& layout, const PieceRequest& request)
      : piece_(piece), values_(request.columns.size()), encoded_(values_) {
    const Types stored = parquet.types(piece.blob);
    check(stored.size() - layout.size() <= 1, "a piece does not have the columns of its layout");
    const auto filters = filters_for(request, layout, stored);
    std::vector<std::size_t> columns = request.columns;
    Types types;
    for (const std::size_t column : columns) types.push_back(layout[column]);
    if (request.row_ids) {
      types.emplace_back(LogicalType::BIGINT);
      ids_ = stored.size() > layout.size() ? Ids::kStored : filters.empty() ? Ids::kCounted : Ids::kNumbered;
      if (ids_ == Ids::kStored) columns.push_back(layout.size());
      if (ids_ == Ids::kNumbered) columns.push_back(Parquet::kRowNumberColumn);
    }
    rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types);
    if (!columns.empty()) file_ = parquet.read(piece.blob, columns, filters);
  }

  duckdb::DataChunk* next() override {
    duckdb::DataChunk* stored = file_ ? file_->next() : nullptr;
    const std::size_t unread = std::min<std::size_t>(piece_.rows - done_, kBatchRows);
    const std::size_t count = !file_ ? unread : stored != nullptr ? stored->size() : 0;
    if (count == 0) return nullptr;
    rows_.Reset();
    if (stored != nullptr) convert(*stored);
    if (ids_ == Ids::kCounted) {
      auto* ids = duckdb::FlatVector::GetDataMutable<RowId>(rows_.data.back());
      std::iota(ids, ids + count, piece_.first_row_id + static_cast<RowId>(done_));
    }
    done_ += count;
    rows_.SetChildCardinality(count);
    return &rows_;
  }

 private:
  /// Where row ids come from.
  enum class Ids : std::uint8_t { kUnwanted, kStored, kCounted, kNumbered };

  void convert(duckdb::DataChunk& stored) {
    for (std::size_t i = 0; i < values_; ++i) {
      if (is_row_encoded(rows_.data[i].GetType())) {
        decode_blobs(stored.data[i], stored.size(), encoded_[i], rows_.data[i]);
      } else {
        rows_.data[i].Reinterpret(stored.data[i]);
      }
    }
    if (ids_ == Ids::kStored) rows_.data.back().Reference(stored.data.back());
    if (ids_ != Ids::kNumbered) return;
    stored.data.back().Flatten();
    const auto* numbers = duckdb::FlatVector::GetData<RowId>(stored.data.back());
    auto* ids = duckdb::FlatVector::GetDataMutable<RowId>(rows_.data.back());
    for (std::size_t i = 0; i < stored.size(); ++i) ids[i] = piece_.first_row_id + numbers[i];
  }

  /// The blobs are copied to `padded`, because decoding reads past the end of a value.
  static void decode_blobs(Vector& blobs, std::size_t count, std::string& padded, Vector& out) {
    blobs.Flatten();
    const auto* values = duckdb::FlatVector::GetData<duckdb::string_t>(blobs);
    padded.clear();
    for (std::size_t i = 0; i < count; ++i) padded.append(values[i].GetData(), values[i].GetSize());
    padded.append(kDecodePadding, '\0');
    std::vector<const char*> positions(count, padded.data());
    for (std::size_t i = 1; i < count; ++i) positions[i] = positions[i - 1] + values[i - 1].GetSize();
    decode_column(positions.data(), count, out);
  }

  Piece piece_;
  std::size_t values_;
  std::vector<std::string> encoded_;
  Ids ids_ = Ids::kUnwanted;
  std::unique_ptr<Parquet::Reader> file_;
  std::uint64_t done_ = 0;
  duckdb::DataChunk rows_;
};

}  // namespace

std::unique_ptr<RowReader> read_parquet_piece(Parquet& parquet, const Piece& piece, const Layout& layout,
                                              const PieceRequest& request) {
  return std::make_unique<ParquetPieceReader>(parquet, piece, layout.types, request);
}

}  // namespace deltaic::store
