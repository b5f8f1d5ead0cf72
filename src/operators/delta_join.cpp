#include <deque>
#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/hashed_cache.hpp"
#include "operators/probe.hpp"
#include "operators/projection.hpp"
#include "operators/stored_rows.hpp"
#include "store/rows/table_scan.hpp"

namespace deltaic::operators {
namespace {

using plan::JoinKind;

/// A probe of an index costs as much as putting this many of a table's rows in a hash table.
constexpr double kRowsHashedForAProbe = 5;
/// A first build hashes any input that is this many times smaller than the one that it scans, whatever it
/// guesses.
constexpr double kMuchSmaller = 8;

/// Joins any number of inputs: inner ones, and the right sides of left, semi, anti and mark joins.
///
/// Rule:  the inputs are put in an order. The change of each meets the earlier ones as far as they stay the
///        same, and the later ones as they were, if the row goes, or as they are, if it comes. So each result
///        comes once, and exists before or after the step. An input that is not inner changes by its keys:
///        for each left row with such a key, by what it gives that row now less what it gave before.
/// State: none for an input of stored rows. Its table's shared index has those that stay, and its change has
///        the rest. Any other input is kept by each key that it is probed by.
/// Cost:  a probe of each further input for each changed row, plus the rows found.
class DeltaJoin final : public Operator {
 public:
  DeltaJoin(const plan::DeltaJoin& join, plan::Node& node, Compiler& compiler) {
    const plan::Plan& plan = compiler.plan();
    for (std::size_t i = 0; i < join.inputs.size(); ++i) {
      plan::Node& below = *node.inputs[i];
      Input& input = inputs_.emplace_back(
          Input{join.inputs[i].kind, join.inputs[i].fans_out, below.columns, plan.types(below.columns)});
      if (join.inputs[i].is_stored) input.stored.emplace(plan, below);
      input.source = compiler.compile(below);
      Columns columns = join.chains[i].start;
      for (const plan::DeltaJoin::Probe& probe : join.chains[i].probes) {
        input.chain.push_back({{plan, node, probe, columns}, probe.access, probe.reads});
        columns = probe.columns;
      }
      input.outputs.emplace(columns, node.columns);
    }
    for (const plan::DeltaJoin::Access& wanted : join.accesses) {
      Input& input = inputs_[wanted.input];
      input.accesses.push_back(accesses_.size());
      Access& access =
          accesses_.emplace_back(Access{wanted, {plan, input.columns, wanted.key, {}, input.columns}});
      if (!input.stored) access.slot = compiler.add_index(access.layout);
    }
  }

  void run(Step& step, const Consumer& out) const override { Pass(*this, step, out).run(); }

 private:
  struct Link {
    Probe probe;
    std::size_t access;
    double reads;
  };

  struct Input {
    JoinKind kind;
    bool fans_out;
    Columns columns;
    Types types;
    OperatorPtr source;
    std::optional<StoredRows> stored;
    std::vector<std::size_t> accesses;
    std::vector<Link> chain;
    std::optional<Projection> outputs;
  };

  struct Access {
    plan::DeltaJoin::Access plan;
    Layout layout;
    Slot slot = 0;
    mutable HashedCache cache;
  };

  /// The join in one step.
  class Pass {
   public:
    Pass(const DeltaJoin& join, Step& step, const Consumer& out)
        : inputs_(join.inputs_),
          accesses_(join.accesses_),
          step_(step),
          out_(out),
          changed_(inputs_.size()),
          revisions_(accesses_.size()) {}

    void run() {
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        changed_[i] = inputs_[i].stored ? count_stored_change(inputs_[i]) : advance_private(inputs_[i]);
        if (changed_[i] > 0) order_.push_back(i);
      }
      // The first is never read as it was, so its deleted rows need no index. That suits the largest change.
      std::ranges::stable_sort(order_, std::greater(), [&](std::size_t i) {
        return inputs_[i].kind == JoinKind::kInner ? changed_[i] : 0;
      });
      if (step_.is_first()) return build();
      for (const std::size_t input : order_) run_chain(input);
    }

   private:
    /// All rows of the largest input meet the others as they are.
    void build() {
      for (std::size_t i = 0; i < inputs_.size(); ++i) {
        if (inputs_[i].kind == JoinKind::kInner && changed_[i] == 0) return;
      }
      run_chain(order_[0]);
    }

    std::uint64_t count_stored_change(const Input& input) const {
      const store::ObjectPtr table = step_.transaction.get(input.stored.value().table());
      return step_.is_first()
                 ? table->contents.rows
                 : table->contents.position.changed_rows - step_.cursors.value().at(table->id).changed_rows;
    }

    std::uint64_t advance_private(const Input& input) {
      std::deque<Collector> collectors;
      for (const std::size_t access : input.accesses)
        collectors.emplace_back(accesses_[access].layout, step_.blobs());
      input.source->run(step_, [&](Worker worker, const Batch& batch) {
        step_.transaction.check_interrupt();
        for (Collector& collector : collectors) collector.add(worker, batch);
      });
      for (std::size_t i = 0; i < collectors.size(); ++i)
        revisions_[input.accesses[i]] =
            step_.revise(accesses_[input.accesses[i]].slot, collectors[i].finish());
      return revision(input.accesses[0]).change.stored_entries();
    }

    /// Whether a stored input's change is taken as it comes. Otherwise it is netted first, so that an update
    /// of a column that the view does not read costs no more than that.
    bool is_streamed(std::size_t input) const {
      const Input& own = inputs_[input];
      return own.stored && input == order_[0] && own.kind == JoinKind::kInner &&
             (step_.is_first() || !own.fans_out);
    }

    /// For a stored input this is only what its shared index does not give: the deleted rows, and their
    /// change into the inserted ones.
    const Revision& revision(std::size_t number) {
      std::optional<Revision>& known = revisions_[number];
      if (known) return *known;
      const Access& access = accesses_[number];
      Collector deleted(access.layout, step_.blobs());
      Collector net(access.layout, step_.blobs());
      inputs_[access.plan.input].source->run(step_, [&](Worker worker, const Batch& batch) {
        net.add(worker, batch);
        send_rows_if(
            worker, batch, [&](std::size_t row) { return batch.weights[row] < 0; },
            [&](Worker, const Batch& gone) { deleted.add(worker, {gone.rows, insert_weights()}); });
      });
      return known.emplace(Revision{deleted.finish(), net.finish()});
    }

    void run_chain(std::size_t origin) {
      const Input& input = inputs_[origin];
      const Index* change = is_streamed(origin) ? nullptr : &revision(input.accesses[0]).change;
      const auto rows = static_cast<double>(change == nullptr ? changed_[origin] : change->stored_entries());
      if (rows == 0) return;
      std::vector<Target> targets;
      for (const Link& link : input.chain) {
        const double few = step_.is_first() ? rows / kMuchSmaller : 0;
        targets.push_back(target(origin, link.access, rows * link.reads, few));
      }

      const Consumer last = input.outputs.value().before(out_);
      PerWorker<std::deque<Probe::Run>> runs;
      const Consumer start = [&](Worker worker, const Batch& batch) {
        std::deque<Probe::Run>& own = runs.get(worker);
        for (std::size_t i = input.chain.size() - own.size(); i-- > 0;) {
          Consumer next = std::cref(last);
          if (!own.empty()) next = [&later = own.front()](Worker, const Batch& joined) { later.add(joined); };
          own.emplace_front(input.chain[i].probe, step_, targets[i], worker, std::move(next));
        }
        own.front().add(batch);
      };
      const Access& first = accesses_[input.accesses[0]];
      if (change == nullptr) {
        input.source->run(step_, start);
      } else if (input.kind == JoinKind::kInner) {
        emit_all(*change, first.layout, input.columns, start);
      } else {
        emit_keys(*change, first, start);
      }
      runs.for_each(
          [](Worker, std::deque<Probe::Run>& own) { std::ranges::for_each(own, &Probe::Run::flush); });
    }

    static void emit_keys(const Index& change, const Access& access, const Consumer& out) {
      for_each_range(change.stored_entries(), [&](Worker worker, HashRange range) {
        Emitter emitter(access.layout, nullptr, access.plan.key, worker, std::cref(out));
        Group keys({{}, change}, access.layout, range);
        keys.take_only_first(1);
        while (keys.enter_next()) emitter.emit(1, keys.changes()[0].bytes.data());
        emitter.flush();
      });
    }

    /// `reads` is a guess of the rows that the probe will read. An input of at most `few` rows is hashed
    /// anyway.
    Target target(std::size_t origin, std::size_t number, double reads, double few) {
      const Access& access = accesses_[number];
      const std::size_t own = access.plan.input;
      const Input& input = inputs_[own];
      Target target;
      if (own == origin) {
        target.as_of = AsOf::kChange;
        if (input.kind == JoinKind::kLeft)
          target.changes = finders(access, {{}, revision(number).change}, reads);
      } else if (step_.is_first() || std::ranges::find(order_, own) > std::ranges::find(order_, origin)) {
        target.as_of = AsOf::kSign;
      }
      if (input.stored)
        target.finders.push_back(stored_finders(access, std::max(few, reads * kRowsHashedForAProbe)));
      if (!input.stored || (!step_.is_first() && changed_[own] > 0 && !is_streamed(own))) {
        if (const Revision& rows = revision(number); !rows.before.runs.empty() || !rows.change.runs.empty())
          target.finders.push_back(finders(access, rows, std::max(few, 2 * reads)));
      }
      return target;
    }

    /// These two put the rows in a hash table if they are at most `most`, and fit in memory.
    MakeFinder finders(const Access& access, const Revision& rows, double most) const {
      const Columns& columns = inputs_[access.plan.input].columns;
      if (static_cast<double>(rows.before.stored_entries() + rows.change.stored_entries()) <= most) {
        if (auto hashed =
                hash(access, UINT64_MAX, [&](HashedRows& table) { table.add(rows, access.layout, columns); }))
          return HashedRows::finders(std::move(hashed));
      }
      return find_in_index(rows, access.layout, columns);
    }

    MakeFinder stored_finders(const Access& access, double most) const {
      const Input& input = inputs_[access.plan.input];
      const StoredRows& stored = input.stored.value();
      const store::ObjectPtr table = step_.transaction.get(stored.table());
      const store::Position since =
          step_.is_first() ? table->contents.position : step_.cursors.value().at(table->id);
      const auto fill = [&](HashedRows& rows) {
        Step whole = step_.from_nothing();
        input.source->run(whole, [&](Worker, const Batch& batch) { rows.add(batch.rows); });
      };
      if (since.next_row_id == table->contents.position.next_row_id) {
        if (auto hashed = access.cache.get(step_, table, most,
                                           [&](std::uint64_t bytes) { return hash(access, bytes, fill); }))
          return HashedRows::finders(std::move(hashed));
      }
      return stored.finders(step_, access.plan, since.next_row_id);
    }

    std::shared_ptr<const HashedRows> hash(const Access& access, std::uint64_t most_bytes,
                                           const std::function<void(HashedRows&)>& fill) const {
      const Input& input = inputs_[access.plan.input];
      std::vector<std::size_t> key;
      for (const ColumnId column : access.plan.key) key.push_back(plan::position_of(input.columns, column));
      return HashedRows::of(input.types, key, step_.memory(), most_bytes, fill);
    }

    const std::deque<Input>& inputs_;
    const std::deque<Access>& accesses_;
    Step& step_;
    const Consumer& out_;
    /// By input: about how many rows.
    std::vector<std::uint64_t> changed_;
    /// Of the inputs that have changed. The inner ones are first.
    std::vector<std::size_t> order_;
    /// By access.
    std::vector<std::optional<Revision>> revisions_;
  };

  std::deque<Input> inputs_;
  std::deque<Access> accesses_;
};

}  // namespace

OperatorPtr make(plan::DeltaJoin& join, plan::Node& node, Compiler& compiler) {
  return std::make_shared<DeltaJoin>(join, node, compiler);
}

}  // namespace deltaic::operators
