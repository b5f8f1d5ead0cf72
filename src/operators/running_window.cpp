#include "operators/compiler.hpp"
#include "operators/emitter.hpp"
#include "operators/group.hpp"
#include "operators/running_state.hpp"

namespace deltaic::operators {
namespace {

constexpr std::size_t kEntriesBetweenCheckpoints = 64;

/// Folds the partitions of one range of hashes twice in step, as they were and as they are, and emits the
/// results that differ. It moves a *stretch* at a time: one entry, or all that tie if any call cares.
/// A checkpoint is the last entry of a stretch, followed by the state after it.
class Refolder {
 public:
  Refolder(const RunningCalls& calls, const Index& checkpoints, Sorter& new_checkpoints, Worker worker,
           Emitter& out, MemoryBudget& memory)
      : calls_(calls),
        before_(calls),
        after_(calls),
        finder_(checkpoints),
        passed_(checkpoints),
        new_checkpoints_(new_checkpoints),
        worker_(worker),
        out_(out),
        stretch_(&memory),
        parts_(&memory) {}

  void refold(Group& rows) {
    std::span<const Entry> changes = rows.changes();
    start(rows, checkpoint_before(rows.key(), changes[0].bytes));
    bool may_skip = true;
    while (rows.valid()) {
      read_stretch(rows);
      const auto changed = static_cast<std::size_t>(std::ranges::count_if(stretch_, &Row::changed));
      changes = changes.subspan(changed);
      const bool differs = fold_stretch();
      move_checkpoints(rows.key());
      may_skip |= changed > 0;
      if (changed > 0 || differs || !may_skip || !states_agree()) continue;
      // Nothing differs from here to the next change.
      if (changes.empty()) return;
      const std::string_view next = checkpoint_before(rows.key(), changes[0].bytes);
      if (next > stretch_.back().bytes && !next.starts_with(stretch_.back().bytes)) start(rows, next);
      may_skip = false;
    }
  }

 private:
  /// The last checkpoint that this change cannot affect, or nothing.
  std::string_view checkpoint_before(const Key& key, std::string_view change) {
    finder_.seek_key_backwards(key.hash, key.bytes, calls_.looks_at_peers() ? calls_.peers(change) : change);
    return finder_.valid() ? finder_.entry().bytes : "";
  }

  std::string_view entry_of(std::string_view checkpoint) const {
    return calls_.layout().prefix(checkpoint, calls_.layout().parts().size());
  }

  void start(Group& rows, std::string_view checkpoint) {
    const Key& key = rows.key();
    since_checkpoint_ = 0;
    if (checkpoint.empty()) {
      before_.clear();
      after_.clear();
      rows.seek();
      passed_.seek_key(key.hash, key.bytes);
      return;
    }
    const std::string_view entry = entry_of(checkpoint);
    before_.load(checkpoint.data() + entry.size());
    after_.load(checkpoint.data() + entry.size());
    rows.seek(entry);
    rows.next();
    passed_.seek_key(key.hash, key.bytes, checkpoint);
    passed_.next();
  }

  void read_stretch(Group& rows) {
    stretch_.clear();
    parts_.clear();
    const std::string_view peers = calls_.looks_at_peers() ? calls_.peers(rows.row().bytes) : "";
    do {
      const char* part = stretch_.emplace_back(rows.row()).bytes.data();
      for (const Layout::Part& each : calls_.layout().parts())
        part = skip_value(parts_.emplace_back(part), each.type, each.descending);
      parts_.push_back(part);
      rows.next();
    } while (calls_.looks_at_peers() && rows.valid() && rows.row().bytes.starts_with(peers));
  }

  RunningState::Parts parts_of(std::size_t row) const {
    const std::size_t width = parts_.size() / stretch_.size();
    return std::span(parts_).subspan(row * width, width);
  }

  void open_stretch(RunningState& state, Weight Row::* weight) {
    if (std::ranges::none_of(stretch_, [&](const Row& row) { return row.*weight > 0; })) return;
    state.open_peers();
    for (std::size_t i = 0; i < stretch_.size(); ++i) {
      if (stretch_[i].*weight > 0) state.take_peer(parts_of(i), stretch_[i].*weight);
    }
  }

  /// Returns whether it emitted anything.
  bool fold_stretch() {
    if (calls_.looks_at_peers()) {
      open_stretch(before_, &Row::before);
      open_stretch(after_, &Row::after);
    }
    bool differs = false;
    for (std::size_t i = 0; i < stretch_.size(); ++i) {
      for (Row left = stretch_[i]; left.before > 0 || left.after > 0;) {
        const Weight was = step(before_, i, left.before, old_results_);
        const Weight is = step(after_, i, left.after, new_results_);
        if (was == is && old_results_ == new_results_) continue;
        out_.emit_copy(-was, left.bytes.data(), old_results_);
        out_.emit_copy(is, left.bytes.data(), new_results_);
        differs = true;
      }
    }
    return differs;
  }

  /// Folds in as many of a row's remaining copies as share their results, and returns that number.
  Weight step(RunningState& state, std::size_t row, Weight& remaining, std::string& results) {
    const Weight copies = calls_.counts_copies() ? std::min<Weight>(remaining, 1) : remaining;
    remaining -= copies;
    results.clear();
    if (copies == 0) return 0;
    state.step(parts_of(row), copies);
    state.write_results(results);
    return copies;
  }

  /// Replaces the checkpoints within the stretch, and adds one if it has been long.
  void move_checkpoints(const Key& key) {
    since_checkpoint_ += stretch_.size();
    for (; passed_.valid() && entry_of(passed_.entry().bytes) <= stretch_.back().bytes; passed_.next()) {
      new_checkpoints_.add(worker_, {key.hash, passed_.entry().bytes, -1});
      if (since_checkpoint_ >= kEntriesBetweenCheckpoints / 2) since_checkpoint_ = kEntriesBetweenCheckpoints;
    }
    if (since_checkpoint_ < kEntriesBetweenCheckpoints && !calls_.calls_back()) return;
    const auto last =
        std::find_if(stretch_.rbegin(), stretch_.rend(), [](const Row& row) { return row.after > 0; });
    if (last == stretch_.rend()) return;
    new_results_ = last->bytes;
    after_.save(new_results_);
    new_checkpoints_.add(worker_, {key.hash, new_results_, 1});
    since_checkpoint_ = 0;
  }

  bool states_agree() {
    old_results_.clear();
    new_results_.clear();
    before_.save(old_results_);
    after_.save(new_results_);
    return old_results_ == new_results_;
  }

  const RunningCalls& calls_;
  RunningState before_;
  RunningState after_;
  Cursor finder_;
  /// The next stored checkpoint ahead of the fold.
  Cursor passed_;
  Sorter& new_checkpoints_;
  Worker worker_;
  Emitter& out_;
  std::pmr::vector<Row> stretch_;
  std::pmr::vector<const char*> parts_;
  std::size_t since_checkpoint_ = 0;
  std::string old_results_;
  std::string new_results_;
};

/// Window functions whose value follows from the rows so far: ranks, and aggregates from the partition's
/// start.
///
/// Rule:  from the last checkpoint before a change, fold the old rows and the new ones side by side, and emit
///        the results that differ. Stop where the two states agree again.
/// State: the rows by partition and order, and the fold's state after every 64 of them, or after
///        each if a call runs a user's function.
/// Cost:  the rows whose results change. An append reads at most 64 others, however long the partition is.
class RunningWindow final : public Operator {
 public:
  RunningWindow(plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        calls_(compiler.plan(), node),
        columns_(node.columns),
        rows_(compiler.add_index(calls_.layout(), *node.inputs[0])),
        checkpoints_(compiler.add_index(calls_.layout(), *node.inputs[0])) {
    compiler.format(checkpoints_).kind = IndexFormat::Kind::kCheckpoints;
  }

  void run(Step& step, const Consumer& out) const override {
    const Revision rows = step.revise(rows_, collect(step, *input_, calls_.layout()));
    Sorter checkpoints(step.blobs());
    for_each_range(rows.change.stored_entries(), [&](Worker worker, HashRange range) {
      Emitter emitter(calls_.layout(), &calls_.results(), columns_, worker, std::cref(out));
      Refolder refolder(calls_, step.indexes[checkpoints_], checkpoints, worker, emitter, step.memory());
      for (Group group(rows, calls_.layout(), range); group.enter_next();) refolder.refold(group);
      emitter.flush();
    });
    step.revise(checkpoints_, checkpoints.finish());
  }

 private:
  OperatorPtr input_;
  RunningCalls calls_;
  Columns columns_;
  Slot rows_;
  Slot checkpoints_;
};

}  // namespace

OperatorPtr make(plan::RunningWindow&, plan::Node& node, Compiler& compiler) {
  return std::make_shared<RunningWindow>(node, compiler);
}

}  // namespace deltaic::operators
