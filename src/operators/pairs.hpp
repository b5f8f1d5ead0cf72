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
    const bool sorted_by_high = band_.high && (!band_.low || band_.bounds_move_together);
    for (const Entry& change : points.changes()) {
      const std::string_view value = point(change.bytes);
      if (is_null(value)) continue;
      bounds.seek_past([&](std::string_view entry) { return sorted_by_high && high(entry) < value; });
      for (; bounds.valid() && low(bounds.row().bytes) <= value; bounds.next()) {
        const Row& row = bounds.row();
        if (!row.changed() && (!band_.high || value <= high(row.bytes))) found(as_new_row(change), row);
      }
    }
  }

 private:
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
