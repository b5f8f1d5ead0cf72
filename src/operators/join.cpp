#include "base/hash.hpp"
#include "operators/join_input.hpp"
#include "operators/look_up.hpp"
#include "operators/pairs.hpp"
#include "operators/predicate.hpp"

namespace deltaic::operators {
namespace {

using plan::JoinKind;

constexpr std::size_t kLeft = 0;
constexpr std::size_t kRight = 1;
/// Up to this many, a stream row is tested against each band of a look-up, which keeps the stream's order.
constexpr std::size_t kFewBands = 256;

Columns columns_read(const plan::Join& join, const plan::Node& node) {
  Columns read =
      plan::only(node.columns, plan::united(node.inputs[kLeft]->columns, node.inputs[kRight]->columns));
  for (const plan::Expr& condition : join.conditions)
    read = plan::united(std::move(read), plan::columns_in(*condition));
  return read;
}

plan::Order band_order(const plan::Join& join, std::size_t side) {
  if (!join.band) return {};
  if (join.band->point_on_left == (side == kLeft)) return {{join.band->point}};
  plan::Order order;
  if (join.band->low) order.push_back({*join.band->low});
  if (join.band->high) order.push_back({*join.band->high});
  return order;
}

IndexedInput indexed_side(const plan::Join& join, plan::Node& node, std::size_t side, const Columns& read,
                          Compiler& compiler) {
  return {compiler,
          *node.inputs[side],
          side == kLeft ? join.keys.left : join.keys.right,
          band_order(join, side),
          read,
          false,
          join.shared_index.at(side)};
}

/// Whether the key has any rows before the step, and any after it.
std::pair<bool, bool> presence(Group& group) {
  bool before = false;
  bool after = false;
  for (group.seek(); group.valid() && !(before && after); group.next()) {
    before |= group.row().before > 0;
    after |= group.row().after > 0;
  }
  return {before, after};
}

/// Inner, outer, semi, anti, mark and single joins.
///
/// Rule:  a pair of rows that match changes by `left' * right' - left * right`. A row that is padded, or that
///        a semi, anti or mark join gives, changes with its own weight and with whether it has a match.
/// State: each input by key, and within the key by the band's columns if there is one. With conditions beyond
///        the key, also each row's number of pairs; without, a row has a match if its key has.
/// Cost:  one probe of the other side for each changed key, plus the pairs found.
class Join final : public Operator {
 public:
  Join(const plan::Join& join, plan::Node& node, Compiler& compiler)
      : kind_(join.kind),
        band_(join.band),
        look_up_(join.look_up),
        columns_(node.columns),
        read_(columns_read(join, node)),
        inputs_{indexed_side(join, node, kLeft, read_, compiler),
                indexed_side(join, node, kRight, read_, compiler)},
        condition_(conjunction_of(join.conditions, read_)),
        failing_(compiler.plan(), read_),
        counts_(kind_ == JoinKind::kSingle || (condition_ && kind_ != JoinKind::kInner)) {
    if (kind_ != JoinKind::kSemi && kind_ != JoinKind::kAnti && kind_ != JoinKind::kMark)
      pairs_.emplace(read_, columns_);
    if (look_up_) probe_.emplace(compiler.plan(), join, node, read_, inputs_[*look_up_].layout);
    const std::size_t lone_sides = kind_ == JoinKind::kFull ? 2 : std::size_t{kind_ != JoinKind::kInner};
    for (std::size_t side = 0; side < lone_sides; ++side) {
      lone_.push_back({{compiler.plan(), kind_, join.mark, inputs_[1 - side].layout},
                       counts_ ? compiler.add_index(inputs_[side].layout, *node.inputs[side]) : 0});
    }
  }

  void run(Step& step, const Consumer& out) const override {
    Revisions rows;
    if (look_up_) {
      const Index table = inputs_[*look_up_].advance(step).after();
      const IndexedInput& stream = inputs_[1 - *look_up_];
      if (!band_ || table.stored_entries() <= kFewBands) return probe_->run(step, *stream.source, table, out);
      // A look-up acts as if it had always been as it is now, and the stream's rows are not kept.
      rows[*look_up_] = {table, {}};
      rows[1 - *look_up_] = {{}, collect(step, *stream.source, stream.layout)};
    } else {
      rows = {inputs_[kLeft].advance(step), inputs_[kRight].advance(step)};
    }
    std::array<Sorter, 2> counts{Sorter(step.blobs()), Sorter(step.blobs())};
    for_each_range(
        rows[kLeft].change.stored_entries() + rows[kRight].change.stored_entries(),
        [&](Worker worker, HashRange range) { join_range(step, rows, counts, worker, range, out); });
    for (std::size_t side = 0; counts_ && side < lone_.size(); ++side) {
      emit_counted(side, rows[side], step.revise(lone_[side].counts, counts[side].finish()), out);
      if (look_up_) step.indexes[lone_[side].counts] = {};
    }
  }

 private:
  using Revisions = std::array<Revision, 2>;
  struct LoneSide {
    LoneRows rows;
    Slot counts;
  };

  void join_range(Step& step, const Revisions& rows, std::array<Sorter, 2>& counts, Worker worker,
                  HashRange range, const Consumer& out) const {
    std::optional<Predicate> predicate;
    if (condition_) predicate.emplace(*step.connection.context, *condition_);
    Emitter candidates(
        inputs_[kLeft].layout, &inputs_[kRight].layout, read_, worker, [&](Worker, const Batch& batch) {
          step.transaction.check_interrupt();
          const std::size_t matches = predicate ? predicate->select(step, failing_, batch) : batch.size();
          for (std::size_t side = 0; counts_ && side < lone_.size(); ++side) {
            for (std::size_t i = 0; i < matches; ++i) {
              const std::size_t pair = predicate ? predicate->row(i) : i;
              counts[side].add(worker, entry_at(side, candidates.entries(side)[pair], batch.weights[pair]));
            }
          }
          if (pairs_ && predicate) predicate->send(worker, batch, *pairs_, out);
          if (pairs_ && !predicate) pairs_->before(out)(worker, batch);
        });
    std::array<std::optional<Emitter>, 2> lone;
    for (std::size_t side = 0; !counts_ && side < lone_.size(); ++side) {
      lone[side].emplace(inputs_[side].layout, &lone_[side].rows.companion(), columns_, worker,
                         std::cref(out));
    }

    std::array groups{Group(rows[kLeft], inputs_[kLeft].layout, range),
                      Group(rows[kRight], inputs_[kRight].layout, range)};
    for (const std::size_t side : {kLeft, kRight}) groups[side].expect(rows[1 - side].change);
    AllPairs all_pairs(step.memory());
    // With nothing stored, a key that one side lacks makes no pair.
    const bool needs_both_sides = rows[kLeft].before.runs.empty() && rows[kRight].before.runs.empty() &&
                                  (kind_ == JoinKind::kInner || kind_ == JoinKind::kSemi || counts_);
    while ((!needs_both_sides || Group::skip_unmatched(groups[kLeft], groups[kRight])) &&
           Group::enter_next(groups[kLeft], groups[kRight])) {
      if (pairs_ || counts_) find_pairs(groups, rows, all_pairs, step.memory(), candidates);
      for (const std::size_t side : {kLeft, kRight}) {
        if (lone[side]) emit_by_key(lone_[side].rows, groups[side], groups[1 - side], *lone[side]);
      }
    }
    candidates.flush();
    for (auto& emitter : lone) {
      if (emitter) emitter->flush();
    }
  }

  void find_pairs(std::array<Group, 2>& groups, const Revisions& rows, AllPairs& all_pairs,
                  MemoryBudget& memory, Emitter& candidates) const {
    const auto found = [&](const Row& left, const Row& right) {
      candidates.emit(pair_change(left, right), left.bytes.data(), right.bytes.data());
    };
    if (!band_) {
      all_pairs.find(groups[kLeft], groups[kRight], found);
      return;
    }
    const std::size_t points = band_->point_on_left ? kLeft : kRight;
    const std::size_t bounds = 1 - points;
    const BandPairs pairs(*band_, inputs_[points].layout, inputs_[bounds].layout);
    const auto found_in_band = [&](const Row& point, const Row& bound) {
      points == kLeft ? found(point, bound) : found(bound, point);
    };
    const bool are_all_new = rows[bounds].before.runs.empty();
    // A row that counts its pairs needs each of its own.
    if (band_->moving.empty() || are_all_new || bounds < lone_.size())
      return pairs.find(groups[points], groups[bounds], are_all_new, found_in_band);
    pairs.find_after_moves(groups[points], groups[bounds], memory, found_in_band);
  }

  Entry entry_at(std::size_t side, const char* start, Weight weight) const {
    const Layout& layout = inputs_[side].layout;
    const std::string_view bytes = layout.prefix({start, 0}, layout.parts().size());
    return {hash32(layout.key(bytes)), bytes, weight};
  }

  static void emit_by_key(const LoneRows& lone, Group& own, Group& other, Emitter& out) {
    const auto [had, has] = presence(other);
    if (had == has) {
      for (const Entry& change : own.changes()) lone.emit(out, as_new_row(change), had, has);
    } else {
      for (own.seek(); own.valid(); own.next()) lone.emit(out, own.row(), had, has);
    }
  }

  /// Visits each row whose weight or number of pairs has changed.
  void emit_counted(std::size_t side, const Revision& rows, const Revision& counts,
                    const Consumer& out) const {
    const Layout& layout = inputs_[side].layout;
    for_each_range(rows.change.stored_entries() + counts.change.stored_entries(), [&](Worker worker,
                                                                                      HashRange range) {
      Emitter emitter(layout, &lone_[side].rows.companion(), columns_, worker, std::cref(out));
      Group own(rows, layout, range);
      Group pairs(counts, layout, range);
      while (Group::enter_next(own, pairs)) {
        for (auto weights = own.changes(), totals = pairs.changes(); !weights.empty() || !totals.empty();) {
          const bool by_weight = totals.empty() || (!weights.empty() && weights[0].bytes <= totals[0].bytes);
          const Entry place{own.key().hash, (by_weight ? weights : totals)[0].bytes};
          const Row row = own.resolve(take_if_at(weights, place));
          const Row total = pairs.resolve(take_if_at(totals, place));
          if (kind_ == JoinKind::kSingle && total.after > row.after) refuse_second_row();
          lone_[side].rows.emit(emitter, row, total.before > 0, total.after > 0);
        }
      }
      emitter.flush();
    });
  }

  /// The first change if it is at `place`, and else no change there.
  static Entry take_if_at(std::span<const Entry>& changes, const Entry& place) {
    if (changes.empty() || changes[0].bytes != place.bytes) return place;
    return std::exchange(changes, changes.subspan(1))[0];
  }

  JoinKind kind_;
  std::optional<plan::Band> band_;
  std::optional<std::size_t> look_up_;
  Columns columns_;
  /// The inputs' columns that are given or tested.
  Columns read_;
  std::array<IndexedInput, 2> inputs_;
  plan::Expr condition_;
  FailingRows failing_;
  bool counts_;
  /// Present if pairs are part of the result.
  std::optional<Projection> pairs_;
  std::vector<LoneSide> lone_;
  std::optional<LookUp> probe_;
};

}  // namespace

OperatorPtr make(plan::Join& join, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Join>(join, node, compiler);
}

}  // namespace deltaic::operators
