#pragma once

#include <functional>
#include "store/catalog/object.hpp"
#include "store/rows/dead_rows.hpp"

namespace deltaic::store {

/// Where a row lies.
struct Found {
  RowId id = 0;
  /// Counts an object's segments, and then its pieces of history.
  std::uint32_t piece = 0;
  std::uint32_t row = 0;
  /// The caller's own.
  std::uint32_t label = 0;
};

/// Reads rows by their ids, on one thread and within one statement. The object must outlive it.
class RowFetcher {
 public:
  /// `columns` may hold `kRowIdColumn`, and repeats.
  RowFetcher(const Object& object, std::vector<std::size_t> columns);
  ~RowFetcher();

  std::optional<Found> find_live(RowId id) {
    const std::vector<Segment>& segments = object_.contents.segments;
    if (segments.empty()) return std::nullopt;
    // Without a branch to mispredict.
    std::size_t number = 0;
    for (std::size_t left = segments.size(); left > 1; left -= left / 2)
      number += segments[number + left / 2].piece.first_row_id <= id ? left / 2 : 0;
    const Segment& segment = segments[number];
    if (id < segment.piece.first_row_id || id >= segment.piece.end_row_id) return std::nullopt;
    if (segment.dead_rows > 0 && dead_ids(segment).contains(id)) return std::nullopt;
    return find_in(number, segment.piece, id);
  }

  /// For ascending ids that the changelog lists between these two deaths. The result is grouped by piece.
  std::vector<Found> find_deleted(std::span<const RowId> ids, std::uint64_t first_death,
                                  std::uint64_t last_death);

  /// Puts those of one piece together, and otherwise keeps their order. Fetching is quickest so.
  void group(std::vector<Found>& found);

  /// Gives one batch from the front: at least one row. It is lent until the next call, as is the next one's.
  duckdb::DataChunk& fetch_some(std::span<const Found> found);

  /// Gives at most `kBatchRows` live rows, in the order of their ids here.
  duckdb::DataChunk& fetch(std::span<const RowId> ids);

 private:
  struct OpenFile;
  struct Shape;

  const DeadIds& dead_ids(const Segment& segment) const {
    return segment.dead_ids->is_filled() ? *segment.dead_ids : dead_ids_of(object_.contents, segment);
  }
  std::optional<Found> find_in(std::size_t number, const Piece& piece, RowId id) {
    const auto row =
        piece.has_gaps() ? search(number, id) : static_cast<std::uint32_t>(id - piece.first_row_id);
    return row ? std::optional(Found{id, static_cast<std::uint32_t>(number), *row}) : std::nullopt;
  }
  std::optional<std::uint32_t> search(std::size_t number, RowId id);
  const Piece& piece(std::size_t number) const;
  std::size_t pieces() const { return object_.contents.segments.size() + object_.contents.history.size(); }
  OpenFile& open(std::size_t number);
  void read_inline(std::span<const Found> found, Shape& shape);
  void read_files(std::span<const Found> found, Shape& shape);

  const Object& object_;
  std::vector<std::size_t> columns_;
  std::vector<std::unique_ptr<OpenFile>> files_;
  /// By layout.
  std::map<std::size_t, std::unique_ptr<Shape>> shapes_;
  std::vector<Found> spare_;
  std::vector<std::uint32_t> rows_;
  std::unique_ptr<duckdb::DataChunk> ordered_;
};

}  // namespace deltaic::store
