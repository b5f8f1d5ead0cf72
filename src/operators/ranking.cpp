#include "operators/ranking.hpp"

#include "plan/properties.hpp"

namespace deltaic::operators {

Ranking::Ranking(std::uint64_t rows, const Layout& layout, plan::Node& input, Compiler& compiler,
                 std::optional<plan::ColumnId> filter, std::optional<std::size_t> peer_parts)
    : rows_(rows), layout_(layout), peer_parts_(peer_parts), winners_(compiler.add_index(layout, input)) {
  if (filter) filter_ = plan::position_of(input.columns, *filter);
  if (!plan::is_append_only(input)) all_ = compiler.add_index(layout, input);
  // A horizon could part rows that tie.
  if (!filter && !peer_parts) input_ = Rereadable::of(input, compiler);
  if (input_) horizons_ = compiler.add_optional_index();
}

Horizons Ranking::horizons_for(Step& step) const {
  if (!input_) return {{}, layout_};
  Index& stored = step.optional_index(horizons_);
  if (step.is_first()) stored = Horizons::choose(input_->sample(step, layout_), layout_, rows_, step.blobs());
  return {stored, layout_};
}

Ranking::Intake::Intake(const Ranking& ranking, Step& step)
    : ranking_(ranking),
      step_(step),
      horizons_(ranking.horizons_for(step)),
      rows_(ranking.layout_, step.blobs()) {}

void Ranking::Intake::add(Worker worker, const Batch& batch) {
  const Flags wanted(batch.rows, ranking_.filter_);
  rows_.add_if(worker, batch, [&](const Entry& row, std::string_view key, std::size_t number) {
    return wanted[number] && horizons_.keeps(row, key);
  });
}

Revision Ranking::Intake::finish() {
  const Revision candidates{step_.indexes[ranking_.winners_], rows_.finish()};
  if (ranking_.all_) step_.revise(*ranking_.all_, candidates.change);
  auto change = ranking_.rank(step_, candidates, horizons_);
  return step_.revise(ranking_.winners_, change ? std::move(*change) : ranking_.refill(step_));
}

Index Ranking::refill(Step& step) const {
  Step whole = step.from_nothing();
  whole.indexes.resize(step.indexes.size());
  Intake intake(*this, whole);
  input_.value().read(step, [&](Worker worker, const Batch& batch) { intake.add(worker, batch); });
  Collector change(layout_, step.blobs());
  change.add(intake.finish().change, 1);
  change.add(step.indexes[winners_], -1);
  step.indexes[all_.value()] = whole.indexes[all_.value()];
  step.optional_index(horizons_) = whole.optional_index(horizons_);
  return change.finish();
}

std::optional<Index> Ranking::rank(const Step& step, const Revision& candidates,
                                   const Horizons& horizons) const {
  Sorter sorter(step.blobs());
  std::atomic<bool> has_run_out = false;
  for_each_range(candidates.change.stored_entries(), [&](Worker worker, HashRange range) {
    Cursor all_rows(all_ ? step.indexes[*all_] : Index{});
    Group group(candidates, layout_, range);
    // Where rows only come, each change is at least one row, so later ones cannot win.
    if ((step.is_first() || !all_) && !peer_parts_) group.take_only_first(rows_);
    const std::function<void(std::string_view, Weight)> change_winner = [&](std::string_view row,
                                                                            Weight weight) {
      if (weight != 0) sorter.add(worker, {group.key().hash, row, weight});
    };
    while (group.enter_next()) {
      if (rank_key(group, all_rows, change_winner) && horizons.has(group.key().hash, group.key().bytes))
        has_run_out = true;
    }
  });
  return has_run_out ? std::nullopt : std::optional(sorter.finish());
}

bool Ranking::rank_key(Group& candidates, Cursor& all_rows,
                       const std::function<void(std::string_view, Weight)>& change) const {
  std::uint64_t old_rows = 0;
  std::uint64_t new_rows = 0;
  std::string_view last;
  const auto ties_with_last = [&](std::string_view row) {
    return peer_parts_ && !last.empty() && row.starts_with(layout_.prefix(last, *peer_parts_));
  };
  bool is_winning = true;
  for (candidates.seek(); candidates.valid(); candidates.next()) {
    const Row& row = candidates.row();
    if (!ties_with_last(row.bytes)) {
      // Once the old winners are used up, a change is no longer sure to be the next row.
      if (old_rows >= rows_) break;
      is_winning = new_rows < rows_;
    }
    const Weight wins = is_winning ? row.after : 0;
    change(row.bytes, wins - row.before);
    old_rows += static_cast<std::uint64_t>(row.before);
    new_rows += static_cast<std::uint64_t>(wins);
    last = row.bytes;
  }
  if (old_rows < rows_ || new_rows >= rows_) return new_rows < rows_;
  const Key& key = candidates.key();
  for (all_rows.seek_key(key.hash, key.bytes, last);
       all_rows.valid() && (new_rows < rows_ || ties_with_last(all_rows.entry().bytes)); all_rows.next()) {
    if (all_rows.entry().bytes == last) continue;
    last = all_rows.entry().bytes;
    change(last, all_rows.entry().weight);
    new_rows += static_cast<std::uint64_t>(all_rows.entry().weight);
  }
  return new_rows < rows_;
}

}  // namespace deltaic::operators
