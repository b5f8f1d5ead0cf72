#include "store/rows/row_fetcher.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <numeric>
#include <ranges>
#include "base/check.hpp"
#include "store/columns/column_file.hpp"
#include "store/rows/inline_piece.hpp"
#include "store/rows/projection.hpp"

namespace deltaic::store {
namespace {

bool is_inline(const Piece& piece) { return piece.blob->ref().kind == BlobKind::kInline; }

}  // namespace

struct RowFetcher::OpenFile {
  explicit OpenFile(const Blob& blob) : file(blob) {}

  ColumnFile file;
  /// Each is opened when it is first needed.
  std::optional<ColumnFile::Reader> ids;
  std::vector<ColumnFile::Reader> columns;
};

/// What it takes to read the pieces of one layout.
struct RowFetcher::Shape {
  Shape(const Object& object, std::span<const std::size_t> columns, const Layout& own)
      : layout(own), projection(object, columns, own) {}

  void make_room(std::size_t count) {
    if (count <= room) return rows.Reset();
    Types types;
    for (const std::size_t place : projection.stored()) types.push_back(layout.types[place]);
    if (projection.needs_ids()) types.emplace_back(duckdb::LogicalType::BIGINT);
    room = room == 0 ? count : kBatchRows;
    rows.Destroy();
    rows.Initialize(duckdb::Allocator::DefaultAllocator(), types, room);
  }

  const Layout& layout;
  Projection projection;
  duckdb::DataChunk rows;
  std::size_t room = 0;
};

RowFetcher::RowFetcher(const Object& object, std::vector<std::size_t> columns)
    : object_(object), columns_(std::move(columns)) {}

RowFetcher::~RowFetcher() = default;

const Piece& RowFetcher::piece(std::size_t number) const {
  const std::vector<Segment>& segments = object_.contents.segments;
  return number < segments.size() ? segments[number].piece
                                  : object_.contents.history[number - segments.size()].piece;
}

RowFetcher::OpenFile& RowFetcher::open(std::size_t number) {
  files_.resize(pieces());
  if (!files_[number]) files_[number] = std::make_unique<OpenFile>(*piece(number).blob);
  return *files_[number];
}

std::optional<std::uint32_t> RowFetcher::search(std::size_t number, RowId id) {
  if (is_inline(piece(number))) {
    const InlineRows rows(piece(number));
    const auto numbers = std::views::iota(std::uint32_t{0}, static_cast<std::uint32_t>(rows.size()));
    const auto row = std::ranges::lower_bound(numbers, id, {}, [&](std::uint32_t i) { return rows[i].id; });
    return row != numbers.end() && rows[*row].id == id ? std::optional(*row) : std::nullopt;
  }
  OpenFile& own = open(number);
  if (!own.ids) own.ids.emplace(own.file, own.file.columns() - 1, duckdb::LogicalType::BIGINT);
  return own.ids->find(id);
}

std::vector<Found> RowFetcher::find_deleted(std::span<const RowId> ids, std::uint64_t first_death,
                                            std::uint64_t last_death) {
  std::vector<Found> found;
  found.reserve(ids.size());
  std::vector<bool> is_found(ids.size());
  const auto look_in = [&](std::size_t number) {
    const Piece& own = piece(number);
    if (own.first_row_id > ids.back() || own.end_row_id <= ids.front()) return;
    for (auto id = std::ranges::lower_bound(ids, own.first_row_id); id != ids.end() && *id < own.end_row_id;
         ++id) {
      const auto row = is_found[id - ids.begin()] ? std::nullopt : find_in(number, own, *id);
      if (!row) continue;
      found.push_back(*row);
      is_found[id - ids.begin()] = true;
    }
  };

  const auto& segments = object_.contents.segments;
  const auto& history = object_.contents.history;
  for (std::size_t i = 0; i < segments.size() && found.size() < ids.size(); ++i) {
    if (segments[i].dead_rows > 0) look_in(i);
  }
  for (std::size_t i = history.size(); i-- > 0 && found.size() < ids.size();) {
    if (history[i].first_death <= last_death && history[i].last_death >= first_death)
      look_in(segments.size() + i);
  }
  check(found.size() == ids.size(), "a row of the changelog is in no piece");
  return found;
}

void RowFetcher::group(std::vector<Found>& found) {
  if (std::ranges::is_sorted(found, {}, &Found::piece)) return;
  if (pieces() > 4 * found.size())
    return static_cast<void>(std::ranges::stable_sort(found, {}, &Found::piece));
  rows_.assign(pieces() + 1, 0);
  for (const Found& row : found) ++rows_[row.piece + 1];
  std::partial_sum(rows_.begin(), rows_.end(), rows_.begin());
  spare_.resize(found.size());
  for (const Found& row : found) spare_[rows_[row.piece]++] = row;
  found.swap(spare_);
}

duckdb::DataChunk& RowFetcher::fetch_some(std::span<const Found> found) {
  const Piece& first = piece(found.front().piece);
  std::size_t count = 1;
  for (; count < std::min(found.size(), kBatchRows); ++count) {
    if (found[count].piece == found[count - 1].piece) continue;
    const Piece& next = piece(found[count].piece);
    if (next.layout != first.layout || is_inline(next) != is_inline(first)) break;
  }
  found = found.first(count);

  std::unique_ptr<Shape>& shape = shapes_[first.layout];
  if (!shape) shape = std::make_unique<Shape>(object_, columns_, object_.contents.layouts->at(first.layout));
  shape->make_room(count);
  is_inline(first) ? read_inline(found, *shape) : read_files(found, *shape);
  if (shape->projection.needs_ids())
    std::ranges::transform(found, duckdb::FlatVector::GetDataMutable<RowId>(shape->rows.data.back()),
                           &Found::id);
  shape->rows.SetChildCardinality(count);
  return shape->projection.apply(shape->rows);
}

void RowFetcher::read_inline(std::span<const Found> found, Shape& shape) {
  std::vector<const char*> positions(found.size());
  std::optional<InlineRows> rows;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (i == 0 || found[i].piece != found[i - 1].piece) rows.emplace(piece(found[i].piece));
    positions[i] = rows.value()[found[i].row].columns.data();
  }
  decode_columns(positions, shape.layout.types, shape.projection.stored(), shape.rows);
}

void RowFetcher::read_files(std::span<const Found> found, Shape& shape) {
  const std::vector<std::size_t>& stored = shape.projection.stored();
  rows_.resize(found.size());
  std::ranges::transform(found, rows_.begin(), &Found::row);
  for (std::size_t first = 0, end = 0; first < found.size() && !stored.empty(); first = end) {
    while (end < found.size() && found[end].piece == found[first].piece) ++end;
    OpenFile& own = open(found[first].piece);
    own.columns.reserve(stored.size());
    for (std::size_t i = 0; i < stored.size(); ++i) {
      if (own.columns.size() == i)
        own.columns.emplace_back(own.file, stored[i], shape.layout.types[stored[i]]);
      own.columns[i].gather(std::span(rows_).subspan(first, end - first), shape.rows.data[i], first);
    }
  }
}

duckdb::DataChunk& RowFetcher::fetch(std::span<const RowId> ids) {
  std::vector<Found> found;
  found.reserve(ids.size());
  for (const RowId id : ids) {
    const auto row = find_live(id);
    check(row.has_value(), "a row that was fetched is not there");
    found.push_back({id, row.value().piece, row.value().row, static_cast<std::uint32_t>(found.size())});
  }
  group(found);

  duckdb::DataChunk* rows = &fetch_some(found);
  if (rows->size() < found.size()) {
    ordered_ = std::make_unique<duckdb::DataChunk>();
    ordered_->Initialize(duckdb::Allocator::DefaultAllocator(), rows->GetTypes(), found.size());
    ordered_->Append(*rows);
    while (ordered_->size() < found.size())
      ordered_->Append(fetch_some(std::span(found).subspan(ordered_->size())));
    rows = ordered_.get();
  }
  if (std::ranges::is_sorted(found, {}, &Found::label)) return *rows;
  duckdb::SelectionVector order(found.size());
  for (std::size_t i = 0; i < found.size(); ++i) order.set_index(found[i].label, i);
  rows->Slice(order, found.size());
  return *rows;
}

}  // namespace deltaic::store
