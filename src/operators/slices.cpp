#include "operators/slices.hpp"

#include "base/sizes.hpp"

namespace deltaic::operators {
namespace {

/// Slices of wide frames are cut this much longer than their overlap, which is evaluated twice.
constexpr std::size_t kRowsPerOverlap = 8;

}  // namespace

/// Says of each row in turn, walking away from an anchor, whether it is still within reach.
class Slicer::Horizon {
 public:
  /// With `anchor_looks`, asks whether the anchor's frame takes in the row; otherwise whether the row's frame
  /// takes in the anchor.
  Horizon(const Slicer& slicer, std::string_view anchor, bool forwards, bool anchor_looks)
      : slicer_(&slicer), anchor_(anchor), forwards_(forwards), anchor_looks_(anchor_looks) {}

  bool covers(std::string_view row) {
    const bool ahead = forwards_ == anchor_looks_;
    const plan::Reach& reach = ahead ? slicer_->ahead_ : slicer_->behind_;
    const Layout& layout = slicer_->layout_;
    switch (reach.unit) {
      case plan::Reach::Unit::kRows:
        return ++steps_ <= reach.count;
      case plan::Reach::Unit::kGroups:
        if (!row.starts_with(layout.prefix(anchor_, layout.key_parts() + slicer_->order_parts_))) ++steps_;
        anchor_ = row;
        return steps_ <= reach.count;
      case plan::Reach::Unit::kRange: {
        const std::size_t bound_key =
            slicer_->order_parts_ + (ahead && slicer_->behind_.unit == plan::Reach::Unit::kRange ? 1 : 0);
        const std::string_view bound = layout.sort_key(anchor_looks_ ? anchor_ : row, bound_key);
        const std::string_view value = layout.sort_key(anchor_looks_ ? row : anchor_, 0);
        return ahead ? value <= bound : value >= bound;
      }
      default:
        return true;
    }
  }

 private:
  const Slicer* slicer_;
  std::string_view anchor_;
  bool forwards_;
  bool anchor_looks_;
  std::uint64_t steps_ = 0;
};

Slicer::Slicer(const Index& rows, const Layout& layout, std::size_t order_parts, plan::Reach behind,
               plan::Reach ahead, MemoryBudget& memory)
    : rows_(rows),
      layout_(layout),
      order_parts_(order_parts),
      behind_(behind),
      ahead_(ahead),
      slice_{std::pmr::vector<Entry>(&memory)} {}

const Slice& Slicer::next(const Key& key, std::span<const Entry>& changes) {
  slice_.rows.clear();
  walk_back(key, changes[0].bytes);
  was_cut_ = false;
  walk_on(key, changes);
  overlap_ = was_cut_ ? slice_.rows.size() - (slice_.end_reached - slice_.first_reached) : 0;
  return slice_;
}

void Slicer::take_while(Horizon horizon) {
  for (; rows_.valid() && horizon.covers(rows_.entry().bytes); rows_.next())
    slice_.rows.push_back(rows_.entry());
}

bool Slicer::is_long_enough() const {
  return slice_.rows.size() - slice_.first_reached >=
             std::max<std::size_t>(sizes().slice_rows, kRowsPerOverlap * overlap_) &&
         behind_.unit != plan::Reach::Unit::kUnbounded && ahead_.unit != plan::Reach::Unit::kUnbounded;
}

void Slicer::walk_back(const Key& key, std::string_view change) {
  rows_.seek_key_backwards(key.hash, key.bytes, change);
  if (!was_cut_) take_while({*this, change, false, false});
  const std::size_t reached = slice_.rows.size();
  slice_.from = reached > 0 ? slice_.rows.back().bytes : change;
  take_while({*this, slice_.from, false, true});
  std::ranges::reverse(slice_.rows);
  slice_.first_reached = slice_.rows.size() - reached;
}

void Slicer::walk_on(const Key& key, std::span<const Entry>& changes) {
  Horizon horizon(*this, changes[0].bytes, true, false);
  bool reached = false;
  const auto is_at_change = [&] {
    return !changes.empty() && (!rows_.valid() || changes[0].bytes <= rows_.entry().bytes);
  };
  for (rows_.seek_key(key.hash, key.bytes, changes[0].bytes);; rows_.next()) {
    if (reached && is_long_enough() && is_at_change()) {
      was_cut_ = true;
      return take_while({*this, slice_.to, true, true});
    }
    while (is_at_change()) {
      slice_.to = changes[0].bytes;
      slice_.end_reached = slice_.rows.size();
      horizon = {*this, slice_.to, true, false};
      reached = true;
      changes = changes.subspan(1);
    }
    if (!rows_.valid()) return;
    const Entry& row = rows_.entry();
    if (reached && row.bytes != slice_.to && !horizon.covers(row.bytes)) {
      reached = false;
      horizon = {*this, slice_.to, true, true};
    }
    if (!reached && !horizon.covers(row.bytes)) return;
    slice_.rows.push_back(row);
    if (!reached) continue;
    slice_.to = row.bytes;
    slice_.end_reached = slice_.rows.size();
  }
}

}  // namespace deltaic::operators
