// Finds, within one key of a join, the pairs of rows whose weight changes.
#pragma once

#include "deltaic/error.hpp"
#include "operators/group.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {

/// A pair's weight is the product of its rows'. Taking the difference of the products, and not the sum of the
/// three terms that it expands to, never brings together two rows that did not exist at the same time.
inline Weight pair_change(const Row& left, const Row& right) {
  Weight before = 0;
  Weight after = 0;
  if (__builtin_mul_overflow(left.before, right.before, &before) ||
      __builtin_mul_overflow(left.after, right.after, &after)) {
    throw QueryError("a join gives more than 2^63 copies of one row");
  }
  return after - before;
}

/// Against rows that did not change, a change acts like a row that was absent and now has this weight.
inline Row as_new_row(const Entry& change) { return {change.bytes, 0, change.weight}; }

/// Every left row of a key meets every right row.
class AllPairs {
 public:
  explicit AllPairs(MemoryBudget& memory) : all_(&memory), changed_(&memory) {}

  /// Calls `found(left row, right row)` for each pair in which a row has changed.
  template <class Found>
  void find(Group& left, Group& right, Found found) {
    all_.clear();
    changed_.clear();
    if (left.changes().empty()) {
      for (const Entry& change : right.changes()) changed_.push_back(as_new_row(change));
    } else {
      for (right.seek(); right.valid(); right.next()) {
        all_.push_back(right.row());
        if (right.row().changed()) changed_.push_back(right.row());
      }
    }
    if (changed_.empty()) {
      for (const Entry& change : left.changes()) {
        for (const Row& row : all_) found(as_new_row(change), row);
      }
      return;
    }
    for (left.seek(); left.valid(); left.next()) {
      for (const Row& row : left.row().changed() ? all_ : changed_) found(left.row(), row);
    }
  }

 private:
  std::pmr::vector<Row> all_;
  std::pmr::vector<Row> changed_;
};

/// A row with a point meets the rows whose bounds enclose it. The first are sorted by the point, and the
/// second by the low bound and then the high one.
class BandPairs {
 public:
  BandPairs(const plan::Band& band, const Layout& points, const Layout& bounds)
      : band_(band), points_(points), bounds_(bounds) {}

  /// Calls `found(point's row, bounds' row)` for each such pair in which a row has changed.
  template <class Found>
  void find(Group& points, Group& bounds, bool bounds_are_all_new, Found found) const {
    for (const Entry& change : bounds.changes()) {
      const std::string_view from = low(change.bytes);
      const std::string_view to = high(change.bytes);
      if (is_null(from) || is_null(to)) continue;
      const Row row = bounds.resolve(change);
      points.seek_past([&](std::string_view entry) { return point(entry) < from; });
      for (; points.valid() && (to.empty() || point(points.row().bytes) <= to); points.next())
        found(points.row(), row);
    }
    if (bounds_are_all_new) return;
    for (const Entry& change : points.changes()) {
      for_bounds_around(point(change.bytes), bounds, [&](const Row& row) {
        if (!row.changed()) found(as_new_row(change), row);
      });
    }
  }

  /// The same, but rows that differ only in their moving bounds count as one. So a bound that has moved meets
  /// just the points that it has passed over.
  template <class Found>
  void find_after_moves(Group& points, Group& bounds, MemoryBudget& memory, Found found) const {
    Weight weight = 0;
    const Edge* last = nullptr;
    std::string_view farthest;
    for (const std::pmr::vector<Edge> edges = edges_of(bounds.changes(), memory); const Edge& edge : edges) {
      if (weight != 0) {
        points.seek_past([&](std::string_view entry) { return last->follows(point(entry)); });
        for (; points.valid() && edge.follows(point(points.row().bytes)); points.next()) {
          if (!points.row().changed()) found(points.row(), Row{farthest, 0, weight});
        }
      }
      if (last == nullptr || last->rest != edge.rest || high(edge.entry) > high(farthest))
        farthest = edge.entry;
      weight += edge.step;
      last = &edge;
    }
    for (const Entry& change : points.changes()) {
      const Row own = points.resolve(change);
      for_bounds_around(point(change.bytes), bounds, [&](const Row& row) { found(own, row); });
    }
  }

 private:
  /// Where the band of a changed row starts or ends.
  struct Edge {
    /// The row without its moving bounds.
    std::pmr::string rest;
    std::string_view value;
    bool is_end = false;
    std::string_view entry;
    /// By how much the weight of the pairs differs from there on.
    Weight step = 0;

    bool follows(std::string_view point) const { return is_end ? point <= value : point < value; }
  };

  /// In order, for each rest.
  std::pmr::vector<Edge> edges_of(std::span<const Entry> changes, MemoryBudget& memory) const {
    std::pmr::vector<Edge> edges(&memory);
    for (const Entry& change : changes) {
      const std::string_view from = low(change.bytes);
      const std::string_view to = band_.high ? high(change.bytes) : std::string_view(points_.nulls(), 1);
      if (is_null(from) || is_null(high(change.bytes)) || from > to) continue;
      std::pmr::string rest(&memory);
      for (std::size_t i = 0; i < bounds_.parts().size(); ++i) {
        if (!plan::contains(band_.moving, bounds_.parts()[i].column)) rest += bounds_.part(change.bytes, i);
      }
      edges.push_back({{rest, &memory}, from, false, change.bytes, change.weight});
      edges.push_back({std::move(rest), to, true, change.bytes, -change.weight});
    }
    std::ranges::sort(edges, {},
                      [](const Edge& edge) { return std::tie(edge.rest, edge.value, edge.is_end); });
    return edges;
  }

  template <class Visit>
  void for_bounds_around(std::string_view value, Group& bounds, Visit visit) const {
    if (is_null(value)) return;
    const bool sorted_by_high = band_.high && (!band_.low || band_.bounds_move_together);
    bounds.seek_past([&](std::string_view entry) { return sorted_by_high && high(entry) < value; });
    for (; bounds.valid() && low(bounds.row().bytes) <= value; bounds.next()) {
      if (!band_.high || value <= high(bounds.row().bytes)) visit(bounds.row());
    }
  }

  static bool is_null(std::string_view value) {
    return !value.empty() && static_cast<std::uint8_t>(value[0]) == tag::kNull;
  }
  std::string_view point(std::string_view entry) const { return points_.sort_key(entry, 0); }
  /// A bound that the band lacks is empty.
  std::string_view low(std::string_view entry) const { return band_.low ? bounds_.sort_key(entry, 0) : ""; }
  std::string_view high(std::string_view entry) const {
    return band_.high ? bounds_.sort_key(entry, band_.low ? 1 : 0) : "";
  }

  const plan::Band& band_;
  const Layout& points_;
  const Layout& bounds_;
};

}  // namespace deltaic::operators
