#include "store/rows/projection.hpp"

#include <duckdb/common/vector_operations/vector_operations.hpp>
#include "store/catalog/column_types.hpp"
#include "store/rows/origins.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::store {

Projection::Projection(const Object& object, std::span<const std::size_t> wanted, const Layout& layout) {
  const auto is_from_id = [](std::size_t column) { return column == kRowIdColumn || column == kFileColumn; };
  const auto place_of = [&](std::size_t column) {
    return is_from_id(column) ? std::nullopt : layout.place_of(object.contents.layout().ids[column]);
  };
  for (const std::size_t column : wanted) {
    if (const auto place = place_of(column)) stored_.push_back(*place);
  }
  std::ranges::sort(stored_);
  stored_.erase(std::unique(stored_.begin(), stored_.end()), stored_.end());
  needs_ids_ = stored_.empty() || std::ranges::any_of(wanted, is_from_id);

  Types types;
  duckdb::vector<bool> is_cast;
  sources_.reserve(wanted.size());
  for (const std::size_t column : wanted) {
    Source& source = sources_.emplace_back();
    types.push_back(column_type(object, column));
    if (const auto place = place_of(column)) {
      source.column = std::ranges::lower_bound(stored_, *place) - stored_.begin();
      source.is_cast = layout.types[*place] != types.back();
    } else if (is_from_id(column)) {
      source.column = stored_.size();
      if (column == kFileColumn) source.origins = std::make_shared<OriginFinder>(object.contents);
    } else {
      source.backfill = decode_value(object.definition->columns[column].backfill, types.back());
    }
    is_cast.push_back(source.is_cast || source.origins);
  }
  if (!types.empty()) out_.Initialize(duckdb::Allocator::DefaultAllocator(), types, is_cast);
}

duckdb::DataChunk& Projection::apply(duckdb::DataChunk& rows) {
  out_.Reset();
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const Source& source = sources_[i];
    if (!source.column) {
      out_.data[i].Reference(source.backfill, duckdb::count_t(rows.size()));
    } else if (source.origins) {
      source.origins->name(rows.data[*source.column], rows.size(), out_.data[i]);
    } else if (source.is_cast && rows.data[*source.column].GetType() == duckdb::LogicalType::VARCHAR) {
      // Cells such as NA, from before their column had a type, become NULL.
      std::string ignored;
      duckdb::VectorOperations::DefaultTryCast(rows.data[*source.column], out_.data[i], rows.size(),
                                               &ignored);
    } else if (source.is_cast) {
      duckdb::VectorOperations::DefaultCast(rows.data[*source.column], out_.data[i], rows.size());
    } else {
      out_.data[i].Reference(rows.data[*source.column]);
    }
  }
  out_.SetChildCardinality(rows.size());
  return out_;
}

}  // namespace deltaic::store
