#include <numeric>

#include "operators/crossing_index.hpp"
#include "operators/join_input.hpp"
#include "operators/projection.hpp"
#include "zset/integer_encoding.hpp"

namespace deltaic::operators {
namespace {

/// The entries on both sides of a place among values in order. One that is missing is a NULL.
struct Gap {
  const char* below;
  const char* above;
};

class Gaps {
 public:
  Gaps(Index values, const Layout& layout) : cursor_(std::move(values)), layout_(layout) {}

  /// The gap just after all entries of a value, or else just before them. Ask for places in their order.
  Gap at(std::string_view value, bool after) {
    set_version_bound(place_, "", value, layout_, !after);
    if (gap_ && (!above_ || place_ <= *above_)) return *gap_;
    cursor_.seek_key_backwards(hash32(""), "", place_);
    const char* below = cursor_.valid() ? cursor_.entry().bytes.data() : layout_.nulls();
    cursor_.seek_key(hash32(""), "", place_);
    above_ = cursor_.valid() ? std::optional(cursor_.entry().bytes) : std::nullopt;
    return gap_.emplace(Gap{below, above_ ? above_->data() : layout_.nulls()});
  }

 private:
  Cursor cursor_;
  const Layout& layout_;
  std::string place_;
  std::optional<Gap> gap_;
  std::optional<std::string_view> above_;
};

/// Adds to each row the nearest value that passes its bound, which moves with the clock.
///
/// Rule:  a row's bound lies in a gap between two values, and its result is one of those. It is looked up
/// again
///        when the clock takes the bound past either, or when a value comes or goes there.
/// State: the values in order; the rows by their result; and each row beside each end of its gap, by the time
///        at which it crosses that.
/// Cost:  a probe and two searches for each row that has changed or left its gap, and a probe for each value
///        that has come or gone.
class Nearest final : public Operator {
 public:
  Nearest(const plan::Nearest& nearest, plan::Node& node, Compiler& compiler)
      : input_(compiler.compile(*node.inputs[0])),
        values_(compiler, *node.inputs[1], {}, {{nearest.value}}, {nearest.value}),
        value_part_(values_.layout.part_of(nearest.value)),
        columns_(node.inputs[0]->columns),
        with_result_(plan::united(columns_, {nearest.result})),
        plain_(Layout::spread(compiler.plan(), columns_)),
        by_result_(compiler.plan(), with_result_, {nearest.result}, {}, columns_),
        ends_(compiler.plan(), nearest.crossing, plan::united(columns_, {nearest.value})),
        rows_slot_(compiler.add_index(by_result_)),
        ends_slot_(compiler.add_index(ends_.layout())),
        bound_(CrossingSearch::resolve(*nearest.bound, columns_)),
        outputs_(with_result_, node.columns),
        is_above_(nearest.is_above),
        equal_is_below_(nearest.is_above == nearest.strict) {}

  void run(Step& step, const Consumer& out) const override {
    const Revision values = values_.advance(step);
    const Index change = collect(step, *input_, plain_);
    const store::Time before = step.time_before();
    if (step.is_repeat && change.runs.empty() && values.change.runs.empty()) return;

    Collector coming(plain_, step.blobs());
    const auto take_out = [&](const std::function<void(const Consumer&)>& give_rows) {
      place(step, values.before, before, give_rows, out);
    };
    const auto move_out = [&](const std::function<void(const Consumer&)>& give_rows) {
      take_out([&](const Consumer& leave) {
        give_rows([&](Worker worker, const Batch& batch) {
          coming.add(worker, batch);
          leave(worker, {batch.rows, negated(batch).data()});
        });
      });
    };
    take_out([&](const Consumer& leave) {
      emit_all(change, plain_, columns_, [&](Worker worker, const Batch& batch) {
        const auto comes = [&](std::size_t row) { return batch.weights[row] > 0; };
        send_rows_if(worker, batch, comes, [&](Worker, const Batch& some) { coming.add(worker, some); });
        send_rows_if(worker, batch, std::not_fn(comes), leave);
      });
    });
    move_out([&](const Consumer& move) { give_changed_gaps(values, step.indexes[rows_slot_], move); });
    if (before != step.clock.now) {
      const Projection rows(ends_.columns(), columns_);
      move_out([&](const Consumer& move) {
        ends_.find_crossed(step, step.indexes[ends_slot_], before, rows.before(move));
      });
    }
    const Index rows = coming.finish();
    place(
        step, values.after(), step.clock.now,
        [&](const Consumer& come) { emit_all(rows, plain_, columns_, come); }, out);
    ends_.watch(step, step.indexes[ends_slot_]);
  }

 private:
  /// Gives the rows whose gap gains or loses a value.
  void give_changed_gaps(const Revision& values, const Index& rows, const Consumer& out) const {
    if (rows.runs.empty()) return;
    Cursor changes(values.change);
    Cursor stored(values.before);
    Cursor members(rows);
    Gaps gaps(values.before, values_.layout);
    Emitter emitter(by_result_, nullptr, columns_, 0, std::cref(out));
    std::string_view last;
    std::string_view last_value;
    for (changes.seek(0); changes.valid(); changes.next()) {
      const Entry& change = changes.entry();
      const std::string_view value = values_.layout.sort_key(change.bytes, 0);
      const Weight weight = stored.weight_of(change.hash, change.bytes);
      if (is_null(value.data()) || (weight != 0 && weight != -change.weight)) continue;
      if (std::exchange(last_value, value) == value) continue;
      for (const bool after : {false, true}) {
        const std::string_view key = values_.layout.sort_key({result_of(gaps.at(value, after)), 0}, 0);
        if (std::exchange(last, key) == key) continue;
        for (members.seek_key(hash32(key), key); members.valid(); members.next())
          emitter.emit(members.entry().weight, members.entry().bytes.data());
      }
    }
    emitter.flush();
  }

  /// Adds rows to the result and the state, with their gaps among these values at this time. The rows'
  /// weights may be negative, and their columns are those of the input.
  void place(Step& step, const Index& values, store::Time time,
             const std::function<void(const Consumer&)>& give_rows, const Consumer& out) const {
    Collector rows(by_result_, step.blobs());
    Collector ends(ends_.layout(), step.blobs());
    give_rows([&](Worker worker, const Batch& batch) {
      const std::vector<std::optional<Gap>> gaps = gaps_of(step, batch, values, time);
      for (const bool above : {false, true}) {
        std::vector<const char*> entries(batch.size(), values_.layout.nulls());
        for (std::size_t row = 0; row < entries.size(); ++row) {
          if (const auto& gap = gaps[row]) entries[row] = above ? gap->above : gap->below;
        }
        duckdb::DataChunk longer;
        add_values(batch.rows, entries, longer);
        const Batch with_end{longer, batch.weights};
        send_rows_if(
            worker, with_end, [&](std::size_t row) { return !is_null(entries[row]); },
            [&](Worker, const Batch& some) { ends_.add(step, worker, some, ends); });
        if (above != is_above_) continue;
        rows.add_if(worker, with_end,
                    [&](const Entry&, std::string_view, std::size_t row) { return gaps[row].has_value(); });
        outputs_.before(out)(worker, with_end);
      }
    });
    step.revise(rows_slot_, rows.finish());
    step.revise(ends_slot_, ends.finish());
  }

  /// None for a row whose bound is NULL, as it then always is.
  std::vector<std::optional<Gap>> gaps_of(const Step& step, const Batch& batch, const Index& values,
                                          store::Time time) const {
    duckdb::DataChunk bounds;
    bounds.data.push_back(CrossingSearch::value_at(*step.connection.context, *bound_, batch.rows, time));
    bounds.SetCardinalityUnsafe(batch.size());
    RowEncoder encoder({Field::key(0)});
    encoder.encode(bounds);
    std::vector<std::size_t> order(batch.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::size_t row) { return encoder.row(row); });
    Gaps gaps(values, values_.layout);
    std::vector<std::optional<Gap>> found(batch.size());
    for (const std::size_t row : order) {
      if (!is_null(encoder.row(row).data())) found[row] = gaps.at(encoder.row(row), equal_is_below_);
    }
    return found;
  }

  /// Gives `longer` the rows' columns, and then the value of an entry for each.
  void add_values(const duckdb::DataChunk& rows, std::vector<const char*> entries,
                  duckdb::DataChunk& longer) const {
    const duckdb::LogicalType& type = values_.layout.parts()[0].type;
    if (value_part_ > 0) skip_column(entries.data(), entries.size(), type);
    for (const duckdb::Vector& column : rows.data) longer.data.push_back(duckdb::Vector::Ref(column));
    decode_column(entries.data(), entries.size(), longer.data.emplace_back(type, entries.size()));
    longer.SetCardinalityUnsafe(entries.size());
  }

  const char* result_of(const Gap& gap) const { return is_above_ ? gap.above : gap.below; }
  static bool is_null(const char* value) { return static_cast<std::uint8_t>(*value) == tag::kNull; }

  OperatorPtr input_;
  IndexedInput values_;
  std::size_t value_part_;
  Columns columns_;
  Columns with_result_;
  Layout plain_;
  Layout by_result_;
  CrossingIndex ends_;
  Slot rows_slot_;
  Slot ends_slot_;
  plan::Expr bound_;
  Projection outputs_;
  bool is_above_;
  bool equal_is_below_;
};

}  // namespace

OperatorPtr make(plan::Nearest& nearest, plan::Node& node, Compiler& compiler) {
  return std::make_shared<Nearest>(nearest, node, compiler);
}

}  // namespace deltaic::operators
