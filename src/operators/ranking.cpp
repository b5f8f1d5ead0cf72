#include "operators/ranking.hpp"

#include "plan/properties.hpp"

namespace deltaic::operators {

Ranking::Ranking(std::uint64_t rows, const Layout& layout, const plan::Node& input, Compiler& compiler)
    : rows_(rows), winners_(compiler.add_index(layout, input)) {
  if (!plan::is_append_only(input)) all_ = compiler.add_index(layout, input);
}

Revision Ranking::advance(Step& step, const Layout& layout, Index change) const {
  const Index all = all_ ? step.revise(*all_, change).after() : Index{};
  const Revision candidates{step.indexes[winners_], std::move(change)};
  Sorter sorter(step.blobs());
  for_each_range(candidates.change.stored_entries(), [&](Worker worker, HashRange range) {
    Cursor all_rows(all);
    Group group(candidates, layout, range);
    // Where rows only come, each change is at least one row, so later ones cannot win.
    if (step.is_first() || !all_) group.take_only_first(rows_);
    const std::function<void(std::string_view, Weight)> change_winner = [&](std::string_view row,
                                                                            Weight weight) {
      if (weight != 0) sorter.add(worker, {group.key().hash, row, weight});
    };
    while (group.enter_next()) rank_key(group, all_rows, change_winner);
  });
  return step.revise(winners_, sorter.finish());
}

void Ranking::rank_key(Group& candidates, Cursor& all_rows,
                       const std::function<void(std::string_view, Weight)>& change) const {
  std::uint64_t old_rows = 0;
  std::uint64_t new_rows = 0;
  std::string_view last;
  // Once the old winners are used up, a change is no longer sure to be the next row.
  for (candidates.seek(); candidates.valid() && old_rows < rows_; candidates.next()) {
    const Row& row = candidates.row();
    const Weight wins = new_rows < rows_ ? row.after : 0;
    change(row.bytes, wins - row.before);
    old_rows += static_cast<std::uint64_t>(row.before);
    new_rows += static_cast<std::uint64_t>(wins);
    last = row.bytes;
  }
  if (old_rows < rows_ || new_rows >= rows_) return;
  const Key& key = candidates.key();
  for (all_rows.seek_key(key.hash, key.bytes, last); all_rows.valid() && new_rows < rows_; all_rows.next()) {
    if (all_rows.entry().bytes == last) continue;
    change(all_rows.entry().bytes, all_rows.entry().weight);
    new_rows += static_cast<std::uint64_t>(all_rows.entry().weight);
  }
}

}  // namespace deltaic::operators
