#include "base/hash.hpp"
#include "operators/emitter.hpp"
#include "operators/group.hpp"
#include "operators/partial_sums.hpp"
#include "operators/summary.hpp"
#include "zset/scalar_encoding.hpp"

namespace deltaic::operators {
namespace {

/// The results of the linear calls, and then those of the others.
Columns results_of(const plan::Aggregate& aggregate) {
  Columns results;
  for (const bool linear : {true, false}) {
    if (linear && aggregate.gives_sums()) {
      results.push_back(aggregate.sums.value());
      continue;
    }
    for (const plan::Call& call : aggregate.calls) {
      if ((call.method == plan::Method::kLinear) == linear) results.push_back(call.result);
    }
  }
  return results;
}

/// Appends a BLOB in the row encoding.
void append_blob(std::string& out, std::string_view bytes) {
  const std::size_t start = out.size();
  out.resize(start + 2 * bytes.size() + 2 + kDecodePadding);
  const duckdb::string_t value(bytes.data(), static_cast<std::uint32_t>(bytes.size()));
  out.resize(encode_scalar(&out[start], value, false) - out.data());
}

/// `GROUP BY`.
///
/// Rule:  add the change's sums to each touched group's, and replace the group's row. A group exists while
///        it has rows; a global one always does.
/// State: one index, group -> sums; and that of each `Summary`. Sums that were converted from another type
///        are followed by the results in the group's row, if they would now round to others.
/// Cost:  one pass over the change, and one probe for each touched group.
///
/// A shard's part of one gives its sums as they are. Without a `Summary` those are the change's own, and it
/// has no state.
class Aggregate final : public Operator {
 public:
  Aggregate(const plan::Aggregate& aggregate, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        keys_(compiler.plan(), node.inputs[0]->columns, aggregate.keys, {}, {}),
        results_(Layout::plain(compiler.plan(), results_of(aggregate))),
        columns_(node.columns),
        global_(aggregate.global),
        gives_sums_(aggregate.gives_sums()),
        slot_(compiler.add_index(keys_, *node.inputs[0])) {
    const Columns& input = aggregate.summed_columns ? *aggregate.summed_columns : node.inputs[0]->columns;
    if (aggregate.summed_columns)
      summed_ = plan::position_of(node.inputs[0]->columns, aggregate.sums.value());
    for (const plan::Call& call : aggregate.calls) {
      if (call.method == plan::Method::kLinear) {
        accumulators_.emplace_back(compiler.plan(), call, input, width_);
        compiler.format(slot_).sums.push_back({call.result, accumulators_.back()});
        continue;
      }
      compiler.enter(call);
      const auto make_summary = call.method == plan::Method::kExtreme ? make_extreme : make_holistic;
      summaries_.push_back(make_summary(call, node, compiler));
    }
    compiler.format(slot_).kind = IndexFormat::Kind::kSums;
    compiler.format(slot_).width = width_;
  }

  void run(Step& step, const Consumer& out) const override {
    std::vector<Revision> summarized;
    const Revision sums{step.indexes[slot_], read_input(step, summarized)};
    if (gives_sums_ && summaries_.empty()) return give_sums(sums.change, out);
    const auto update = [&](Worker worker, HashRange range, RunWriter::Part& state) {
      Updater(*this, sums, summarized, worker, range, out).run(state);
    };
    step.revise(slot_, write_by_range(sums.change.stored_entries(), step.blobs(), update));
  }

 private:
  void give_sums(const Index& sums, const Consumer& out) const {
    for_each_range(sums.stored_entries(), [&](Worker worker, HashRange range) {
      Emitter emitter(keys_, &results_, columns_, worker, std::cref(out));
      std::string value;
      Cursor cursor(sums);
      for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next()) {
        const Entry& entry = cursor.entry();
        value.clear();
        append_blob(value, entry.bytes.substr(keys_.key(entry.bytes).size()));
        emitter.emit_copy(entry.weight, entry.bytes.data(), value);
      }
      emitter.flush();
    });
  }

  /// Returns the change's partial sums, which name every touched group, and advances the summaries.
  Index read_input(Step& step, std::vector<Revision>& summarized) const {
    Sorter sorter(step.blobs());
    PerWorker<PartialSums> partials;
    std::vector<Summary::Run> runs;
    for (const auto& summary : summaries_) runs.push_back(summary->start(step));
    input_->run(step, [&](Worker worker, const Batch& batch) {
      step.transaction.check_interrupt();
      partials.get(worker, keys_, accumulators_, width_, sorter, worker, summed_).add(batch);
      for (const Summary::Run& run : runs) run.add(worker, batch);
    });
    partials.for_each([](Worker, PartialSums& partial) { partial.flush(); });
    partials.clear();
    if (global_ && step.is_first()) {
      std::string zeros;
      Sums(width_, 1).write(0, zeros);
      sorter.add(0, {hash32(""), zeros, 1});
    }
    for (const Summary::Run& run : runs) summarized.push_back(run.finish());
    return sorter.finish();
  }

  /// Updates the touched groups in one range of hashes.
  class Updater {
   public:
    Updater(const Aggregate& owner, const Revision& sums, const std::vector<Revision>& summarized,
            Worker worker, HashRange range, const Consumer& out)
        : owner_(owner),
          touched_({{}, sums.change}, owner.keys_, range),
          stored_(sums.before),
          sums_(owner.width_, 1),
          emitter_(owner.keys_, &owner.results_, owner.columns_, worker, std::cref(out)) {
      stored_.expect(sums.change);
      for (const Revision& results : summarized) summaries_.emplace_back(results, owner.keys_, range);
    }

    void run(RunWriter::Part& state) {
      std::string entry;
      while (touched_.enter_next()) {
        const Key& key = touched_.key();
        stored_.seek_key(key.hash, key.bytes);
        const bool existed = stored_.valid();
        sums_.clear(0);
        const std::string_view given = existed ? add(stored_.entry()) : "";
        finish_sums(existed, before_);
        if (!given.empty()) before_ = given;
        for (const Entry& partial : touched_.changes()) add(partial);
        const bool exists = owner_.global_ || sums_.rows(0) > 0;
        finish_sums(exists, after_);
        finish_summaries(key);

        if (existed != exists || before_ != after_) {
          emitter_.emit_copy(existed ? -1 : 0, key.bytes.data(), before_);
          emitter_.emit_copy(exists ? 1 : 0, key.bytes.data(), after_);
        }
        entry = key.bytes;
        sums_.write(0, entry);
        replace(existed ? stored_.entry().bytes : "", exists ? std::string_view(entry) : "", state);
      }
      emitter_.flush();
    }

   private:
    /// An entry that is empty is absent.
    void replace(std::string_view before, std::string_view after, RunWriter::Part& state) const {
      const int order = compare_bytes(before, after);
      if (order == 0) return;
      const std::uint32_t hash = touched_.key().hash;
      const std::array<Entry, 2> entries{{{hash, before, -1}, {hash, after, 1}}};
      for (const Entry& entry : {entries[order < 0 ? 0 : 1], entries[order < 0 ? 1 : 0]}) {
        if (!entry.bytes.empty()) state.add(entry);
      }
    }

    /// Returns what follows the sums.
    std::string_view add(const Entry& entry) {
      const char* in = entry.bytes.data() + touched_.key().bytes.size();
      sums_.add_stored(0, in, entry.weight);
      return {in, entry.bytes.data() + entry.bytes.size()};
    }

    void finish_sums(bool exists, std::string& out) {
      out.clear();
      if (!exists) return;
      if (owner_.gives_sums_) {
        std::string sums;
        sums_.write(0, sums);
        return append_blob(out, sums);
      }
      for (const Accumulator& accumulator : owner_.accumulators_) accumulator.finish(sums_, 0, out);
    }

    void finish_summaries(const Key& key) {
      for (std::size_t i = 0; i < summaries_.size(); ++i) {
        const Summary& summary = *owner_.summaries_[i];
        std::string_view before = summary.value_of_nothing();
        std::string_view after = before;
        Group& results = summaries_[i];
        results.enter(key);
        for (results.seek(); results.valid(); results.next()) {
          if (results.row().before > 0) before = summary.value(results.row().bytes);
          if (results.row().after > 0) after = summary.value(results.row().bytes);
        }
        before_ += before;
        after_ += after;
      }
    }

    const Aggregate& owner_;
    Group touched_;
    Cursor stored_;
    std::vector<Group> summaries_;
    Sums sums_;
    Emitter emitter_;
    /// The encoded results of the group at hand.
    std::string before_;
    std::string after_;
  };

  OperatorPtr input_;
  Layout keys_;
  Layout results_;
  Columns columns_;
  bool global_;
  bool gives_sums_;
  std::optional<std::size_t> summed_;
  Slot slot_;
  Sums::Width width_;
  std::vector<Accumulator> accumulators_;
  std::vector<std::unique_ptr<Summary>> summaries_;
};

}  // namespace

OperatorPtr make(plan::Aggregate& aggregate, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Aggregate>(aggregate, node, compiler);
}

}  // namespace deltaic::operators
