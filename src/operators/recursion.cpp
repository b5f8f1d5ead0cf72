#include "base/limits.hpp"
#include "deltaic/error.hpp"
#include "operators/compiler.hpp"
#include "operators/cycle_watch.hpp"
#include "operators/emitter.hpp"
#include "operators/projection.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

/// `columns` are those of a `plan::Recursion`. A row is the key, and its levels are in order within that.
Layout layout_by_level(const plan::Plan& plan, const Columns& columns) {
  const Columns row(columns.begin(), columns.end() - 1);
  return {plan, columns, row, {{columns.back()}}, row};
}

/// Lets the operators of a recursive term run again in one step, as if that were the next and no table had
/// changed.
class Repeats {
 public:
  Repeats(Step& step, const std::vector<store::ObjectId>& inputs) : step_(step), cursors_(std::in_place) {
    for (const store::ObjectId id : inputs) {
      const store::ObjectPtr input = step.transaction.get(id);
      (*cursors_)[id] = input->contents.position;
      watermarks_[id] = input->contents.timeline.watermark;
    }
    for (const Index& index : step.indexes) old_runs_.push_back(index.runs.size());
  }

  void run(const Operator& term, const Consumer& out) {
    swap();
    step_.shared.clear();
    step_.shared_revisions.clear();
    term.run(step_, out);
    swap();
    for (std::size_t i = 0; i < old_runs_.size(); ++i)
      merge_due_runs(step_.indexes[i], step_.blobs(), old_runs_[i]);
  }

 private:
  void swap() {
    std::swap(step_.cursors, cursors_);
    std::swap(step_.cursor_watermarks, watermarks_);
    std::swap(step_.reads, reads_);
    std::swap(step_.is_repeat, is_repeat_);
    std::swap(step_.shared, shared_);
    std::swap(step_.shared_revisions, revisions_);
  }

  Step& step_;
  std::vector<std::size_t> old_runs_;
  decltype(Step::cursors) cursors_;
  Watermarks watermarks_;
  SharedReads* reads_ = nullptr;
  bool is_repeat_ = true;
  decltype(Step::shared) shared_;
  decltype(Step::shared_revisions) revisions_;
};

/// A recursive CTE.
///
/// Rule:  the recursive term first takes the changes of its tables, at all levels. Then, from the lowest
///        level that has a change, each level's change is final and gives that of the next. Under `UNION` a
///        row belongs to the least level that supports it. One that loses that moves on to its next, until it
///        settles or has none. Support comes only from the level before, so a cycle cannot hold itself up.
/// State: that of the term; and under `UNION`, how often each level gives each row.
/// Cost:  the term, on the rows that come, go or move to another level; and a little for each such level.
class Recursion final : public Operator {
 public:
  Recursion(const plan::Recursion& recursion, plan::Node& node, Compiler& compiler)
      : name_(recursion.name),
        number_(recursion.number),
        tables_(compiler.inputs()),
        first_(compiler.compile(*node.inputs[0])),
        term_(compiler.compile(*node.inputs[1])),
        first_rows_(node.inputs[0]->columns, recursion.sources[0]),
        term_rows_(node.inputs[1]->columns, recursion.sources[1]),
        layout_(layout_by_level(compiler.plan(), recursion.columns)),
        row_(recursion.columns.begin(), recursion.columns.end() - 1),
        row_layout_(compiler.plan(), row_, row_, {}, row_),
        columns_(node.columns),
        emits_by_level_(!recursion.is_distinct || plan::contains(columns_, recursion.columns.back())),
        steering_(recursion.steering) {
    if (recursion.is_distinct) support_ = compiler.add_index(layout_);
  }

  void run(Step& step, const Consumer& out) const override { Pass(*this, step, out).run(); }

 private:
  class Pass {
   public:
    Pass(const Recursion& recursion, Step& step, const Consumer& out)
        : of_(recursion),
          step_(step),
          out_(out),
          support_before_(recursion.support_ ? step.indexes[*recursion.support_] : Index{}),
          given_(recursion.layout_, step.blobs()),
          gathered_(step.blobs()),
          later_(step.blobs()),
          net_(step.blobs()) {
      if (recursion.steering_) cycles_.emplace(*recursion.steering_, recursion.layout_);
    }

    void run() {
      of_.first_->run(step_, of_.first_rows_.before(give_));
      Index arrived = take_given();
      step_.levels[of_.number_] = {};
      of_.term_->run(step_, of_.term_rows_.before(give_));
      Cursor changes(take_given());
      for (changes.seek(0); changes.valid(); changes.next()) put_aside(0, changes.entry());

      Repeats repeats(step_, of_.tables_);
      for (std::optional<std::uint32_t> level = 0; level; level = next_level(*level, arrived)) {
        step_.transaction.check_interrupt();
        const Index change =
            of_.support_ ? settle(*level, with_agenda(*level, arrived)) : with_agenda(*level, arrived);
        arrived = {};
        if (change.runs.empty()) continue;
        if (*level > limits::kLevels)
          refuse("goes on for more than " + std::to_string(limits::kLevels) + " levels, which is the limit");
        if (cycles_ && cycles_->comes_round(change)) refuse("would never end");
        if (of_.emits_by_level_) emit_copies(change);
        step_.levels[of_.number_] = change;
        repeats.run(*of_.term_, of_.term_rows_.before(give_));
        arrived = take_given();
      }
      step_.levels.erase(of_.number_);
      if (!of_.emits_by_level_) emit_all(net_.finish(), of_.row_layout_, of_.columns_, out_);
    }

   private:
    [[noreturn]] void refuse(const std::string& what) const {
      throw QueryError(
          "the recursive CTE " + of_.name_ + " " + what +
          "; if its rows form a cycle, bound the depth, or use UNION and no column that counts it");
    }

    std::uint32_t level_of(std::string_view entry) const {
      const char* level = entry.data() + of_.layout_.key(entry).size();
      return static_cast<std::uint32_t>(decode_integer(level));
    }

    Index take_given() {
      Index given = given_.finish();
      if (of_.support_) step_.indexes[*of_.support_].add(given);
      return given;
    }

    void update_agenda() {
      agenda_.add(later_.finish());
      merge_due_runs(agenda_, step_.blobs());
    }

    std::optional<std::uint32_t> next_level(std::uint32_t level, const Index& arrived) {
      if (!arrived.runs.empty()) return level + 1;
      update_agenda();
      Cursor cursor(agenda_);
      cursor.seek(level + 1);
      return cursor.valid() ? std::optional(cursor.entry().hash) : std::nullopt;
    }

    /// The rows that the level before has given, with those that were put aside for this one.
    Index with_agenda(std::uint32_t level, const Index& arrived) {
      update_agenda();
      Cursor waiting(agenda_);
      waiting.seek(level);
      if (!waiting.valid() || waiting.entry().hash != level) return arrived;
      if (cycles_) cycles_->start_again();
      const auto gather = [&](const Entry& row) {
        gathered_.add(0, {hash32(of_.layout_.key(row.bytes)), row.bytes, weight_of(row)});
      };
      for (; waiting.valid() && waiting.entry().hash == level; waiting.next()) gather(waiting.entry());
      Cursor cursor(arrived);
      for (cursor.seek(0); cursor.valid(); cursor.next()) gather(cursor.entry());
      return gathered_.finish();
    }

    void emit_copies(const Index& change) const {
      emit_all(change, of_.layout_, of_.columns_, [&](Worker worker, const Batch& batch) {
        if (std::any_of(batch.weights, batch.weights + batch.size(),
                        [](Weight copies) { return copies > limits::kWeight; }))
          refuse("gives one row more than " + std::to_string(limits::kWeight) +
                 " times in a level, which is the limit");
        out_(worker, batch);
      });
    }

    /// Finds which of these rows enter or leave the level.
    Index settle(std::uint32_t level, const Index& touched) {
      for_each_range(touched.stored_entries(), [&](Worker worker, HashRange range) {
        Cursor before(support_before_);
        Cursor now(step_.indexes[of_.support_.value()]);
        before.expect(touched);
        std::optional<std::string_view> last_key;
        Cursor rows(touched);
        for (rows.seek(range.first); rows.valid() && rows.entry().hash <= range.last; rows.next()) {
          const std::string_view key = of_.layout_.key(rows.entry().bytes);
          if (std::exchange(last_key, key) == key) continue;
          before.seek_key(rows.entry().hash, key);
          now.seek_key(rows.entry().hash, key);
          move_row(worker, level, before, now);
        }
      });
      return gathered_.finish();
    }

    /// Each cursor stands on a row's first support, if it has any. The present one is final only up to
    /// `level`.
    void move_row(Worker worker, std::uint32_t level, const Cursor& before, const Cursor& now) {
      constexpr std::uint32_t kNone = UINT32_MAX;
      const std::uint32_t old_level = before.valid() ? level_of(before.entry().bytes) : kNone;
      const std::uint32_t new_level = now.valid() ? level_of(now.entry().bytes) : kNone;
      if (old_level == new_level && (old_level == kNone || before.entry().bytes == now.entry().bytes)) return;
      if (old_level == level) place(worker, before.entry(), -1);
      if (new_level == level) place(worker, now.entry(), 1);
      if (new_level == level && old_level > level && old_level != kNone) put_aside(worker, before.entry());
      if (old_level <= level && new_level > level && new_level != kNone) put_aside(worker, now.entry());
    }

    void place(Worker worker, const Entry& row, Weight sign) {
      gathered_.add(worker, {row.hash, row.bytes, sign});
      if (of_.emits_by_level_) return;
      std::string bare(of_.layout_.key(row.bytes));
      bare += row.bytes.substr(bare.size() + of_.layout_.sort_key(row.bytes, 0).size());
      net_.add(worker, {row.hash, bare, sign});
    }

    /// Under `UNION` only a row's presence among those to look at counts, so weights must not cancel.
    Weight weight_of(const Entry& row) const { return of_.support_ ? 1 : row.weight; }

    void put_aside(Worker worker, const Entry& row) {
      later_.add(worker, {level_of(row.bytes), row.bytes, weight_of(row)});
    }

    const Recursion& of_;
    Step& step_;
    const Consumer& out_;
    Index support_before_;
    Collector given_;
    Consumer give_ = [this](Worker worker, const Batch& batch) {
      step_.transaction.check_interrupt();
      given_.add(worker, batch);
    };
    Sorter gathered_;
    /// The rows that later levels must look at, each with that level in place of its hash; and the next of
    /// those.
    Index agenda_;
    Sorter later_;
    /// Under `UNION`: the change, without levels.
    Sorter net_;
    std::optional<CycleWatch> cycles_;
  };

  std::string name_;
  std::size_t number_;
  std::vector<store::ObjectId> tables_;
  OperatorPtr first_;
  OperatorPtr term_;
  Projection first_rows_;
  Projection term_rows_;
  Layout layout_;
  Columns row_;
  Layout row_layout_;
  Columns columns_;
  /// Otherwise a row that only moves to another level is no change.
  bool emits_by_level_;
  std::optional<plan::Recursion::Steering> steering_;
  std::optional<Slot> support_;
};

/// Where a recursive term reads its CTE.
///
/// Rule:  give the change of the level at hand.
/// State: none.
/// Cost:  decoding that.
class Level final : public Operator {
 public:
  Level(const plan::Level& level, const plan::Node& node, const plan::Plan& plan)
      : number_(level.number), layout_(layout_by_level(plan, level.columns)), columns_(node.columns) {}

  void run(Step& step, const Consumer& out) const override {
    emit_all(step.levels.at(number_), layout_, columns_, out);
  }

 private:
  std::size_t number_;
  Layout layout_;
  Columns columns_;
};

}  // namespace

OperatorPtr make(plan::Recursion& recursion, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Recursion>(recursion, node, compiler);
}

OperatorPtr make(plan::Level& level, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Level>(level, node, compiler.plan());
}

}  // namespace deltaic::operators
