#include "operators/look_up.hpp"

#include <bit>

#include "base/hash.hpp"
#include "base/varint.hpp"

namespace deltaic::operators {
namespace {

/// The cache starts small, as most steps are. It is emptied when it is half full, and then grows.
constexpr std::size_t kFewestSlots = 1 << 8;
constexpr std::size_t kMostSlots = 1 << 18;
constexpr std::size_t kCachedEntries = 1 << 20;

/// Puts rows of a batch beside entries of an index. It decodes only the entries.
class Splicer {
 public:
  /// Gives `wanted`, which are among `own` and the columns of `layout`.
  Splicer(const Layout& no_columns, const Layout& layout, const Columns& own, const Columns& wanted,
          Worker worker, Consumer out)
      : decoded_(plan::without(wanted, own)),
        projection_(plan::united(own, decoded_), wanted),
        out_(std::move(out)),
        emitter_(no_columns, &layout, decoded_, worker, [this](Worker caller, const Batch& entries) {
          duckdb::SelectionVector selection(entries.size());
          for (std::size_t i = 0; i < entries.size(); ++i) selection.set_index(i, row_at(i));
          projection_.send(caller, *rows_, &selection, entries.size(), &entries.rows, entries.weights, out_);
        }) {}

  /// An emitter takes each row as a pointer, and reads nothing through one whose layout has no columns. So
  /// this stands for the row of that number.
  static const char* place(std::size_t row) { return &kPlaces[row]; }
  Emitter& start(duckdb::DataChunk& rows) {
    rows_ = &rows;
    return emitter_;
  }

  /// For the consumer: the row and the entry behind each row of its batch.
  std::size_t row_at(std::size_t i) const { return emitter_.entries(0)[i] - kPlaces.data(); }
  const char* entry_at(std::size_t i) const { return emitter_.entries(1)[i]; }

 private:
  static constexpr std::array<char, kBatchRows> kPlaces{};

  Columns decoded_;
  Projection projection_;
  Consumer out_;
  Emitter emitter_;
  duckdb::DataChunk* rows_ = nullptr;
};

}  // namespace

/// One worker's part of a step.
class LookUp::Prober {
 public:
  Prober(const LookUp& join, Step& step, const Index& table, Worker worker, const Consumer& out)
      : join_(join),
        step_(step),
        cursor_(table),
        encoder_(join.probe_.encoder()),
        gives_pairs_(join.kind_ != plan::JoinKind::kSemi && join.kind_ != plan::JoinKind::kAnti &&
                     join.kind_ != plan::JoinKind::kMark),
        results_(join.no_columns_, join.lone_.companion(), join.stream_columns_, join.given_, worker,
                 std::cref(out)),
        candidates_(join.no_columns_, join.table_, join.stream_columns_, join.read_, worker,
                    [this](Worker, const Batch& batch) { keep_matching(batch); }) {
    if (join.condition_) predicate_.emplace(*step.connection.context, *join.condition_);
  }

  void join(const Batch& batch) {
    step_.transaction.check_interrupt();
    encoder_.encode(batch.rows);
    batch_ = &batch;
    batch_rows_ = batch.size();
    output_ = &results_.start(batch.rows);
    row_ = 0;
    matches_ = 0;
    Emitter& candidates = candidates_.start(batch.rows);
    for (std::size_t row = 0; row < batch_rows_; ++row) {
      for (const Match& match : join_.inequality_ ? version_for(row) : rows_with(row)) {
        predicate_ ? candidates.emit(match.weight, Splicer::place(row), match.entry) : emit(row, match);
      }
    }
    candidates.flush();
    finish_rows_before(batch.size());
    output_->flush();
  }

 private:
  struct Match {
    const char* entry;
    Weight weight;
  };
  struct Cached {
    /// A key of up to seven bytes itself, or else its hash with the top bit set.
    std::uint64_t tag = 0;
    std::uint32_t first = 0;
    std::uint32_t count = 0;
  };

  static bool is_short(std::string_view key) { return key.size() < sizeof(std::uint64_t); }

  static std::uint64_t tag_of(std::string_view key) {
    constexpr std::uint64_t kTopBit = std::uint64_t{1} << 63;
    return is_short(key) ? load<std::uint64_t>(key.data()) & ((std::uint64_t{1} << 8 * key.size()) - 1)
                         : hash64(key) | kTopBit;
  }

  std::size_t first_slot(std::uint64_t tag) const {
    constexpr std::uint64_t kSpread = 0x9E3779B97F4A7C15;
    return tag * kSpread >> (std::countl_zero(cache_.size()) + 1);
  }

  std::span<const Match> rows_with(std::size_t row) {
    constexpr std::size_t kRowsAhead = 8;
    if (row + kRowsAhead < batch_rows_ && !cache_.empty())
      __builtin_prefetch(&cache_[first_slot(tag_of(encoder_.key(row + kRowsAhead)))]);
    const std::string_view key = encoder_.key(row);
    const std::uint64_t tag = tag_of(key);
    if (2 * cached_keys_ >= cache_.size() || found_.size() > kCachedEntries) {
      cache_.assign(std::clamp(4 * cache_.size(), kFewestSlots, kMostSlots), {});
      found_.clear();
      cached_keys_ = 0;
    }
    std::size_t slot = first_slot(tag);
    for (; cache_[slot].count > 0; slot = (slot + 1) & (cache_.size() - 1)) {
      const Cached& cached = cache_[slot];
      // No encoding is a prefix of another, so this stops within the entry's own key.
      if (cached.tag == tag &&
          (is_short(key) ||
           std::mismatch(key.begin(), key.end(), found_[cached.first].entry).first == key.end()))
        return {&found_[cached.first], cached.count};
    }
    const std::size_t first = found_.size();
    for (cursor_.seek_key(hash32(key), key); cursor_.valid(); cursor_.next())
      found_.push_back({cursor_.entry().bytes.data(), cursor_.entry().weight});
    const std::span matches = std::span(found_).subspan(first);
    cache_[slot] = {tag, static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(matches.size())};
    cached_keys_ += matches.empty() ? 0 : 1;
    return matches;
  }

  std::span<const Match> version_for(std::size_t row) {
    const std::string_view key = encoder_.key(row);
    set_version_bound(bound_, key, encoder_.row(row).substr(key.size()), join_.table_,
                      join_.inequality_->strict);
    cursor_.seek_key_backwards(hash32(key), key, bound_);
    found_.clear();
    if (cursor_.valid()) found_.push_back({cursor_.entry().bytes.data(), 1});
    return found_;
  }

  void keep_matching(const Batch& candidates) {
    const std::size_t count = predicate_->select(step_, join_.failing_, candidates);
    kept_.clear();
    for (std::size_t i = 0; i < count; ++i) kept_.push_back(predicate_->row(i));
    // An OR gives the rows of each of its branches in turn.
    std::ranges::sort(kept_);
    for (const std::size_t i : kept_)
      emit(candidates_.row_at(i), {candidates_.entry_at(i), candidates.weights[i]});
  }

  void emit(std::size_t row, const Match& match) {
    finish_rows_before(row);
    matches_ += match.weight;
    if (join_.kind_ == plan::JoinKind::kSingle && matches_ > 1) refuse_second_row();
    if (gives_pairs_) output_->emit(batch_->weights[row] * match.weight, Splicer::place(row), match.entry);
  }

  void finish_rows_before(std::size_t end) {
    for (; row_ < end; ++row_) {
      const bool matched = std::exchange(matches_, 0) > 0;
      if (join_.kind_ != plan::JoinKind::kInner)
        join_.lone_.emit(*output_, {{Splicer::place(row_), 1}, 0, batch_->weights[row_]}, matched, matched);
    }
  }

  const LookUp& join_;
  Step& step_;
  Cursor cursor_;
  RowEncoder encoder_;
  bool gives_pairs_;
  std::optional<Predicate> predicate_;
  Splicer results_;
  Splicer candidates_;
  std::vector<Cached> cache_;
  std::size_t cached_keys_ = 0;
  std::vector<Match> found_;
  std::vector<std::size_t> kept_;
  std::string bound_;

  const Batch* batch_ = nullptr;
  std::size_t batch_rows_ = 0;
  Emitter* output_ = nullptr;
  /// The first row of the batch that may get more matches, and how many it has.
  std::size_t row_ = 0;
  Weight matches_ = 0;
};

LookUp::LookUp(const plan::Plan& plan, const plan::Join& join, const plan::Node& node, const Columns& read,
               const Layout& table, const plan::Order& order)
    : kind_(join.kind),
      stream_columns_(node.inputs[1 - join.look_up.value()]->columns),
      given_(node.columns),
      read_(read),
      table_(table),
      probe_(plan, stream_columns_, join.look_up == 0 ? join.keys.right : join.keys.left, order, {}),
      no_columns_(Layout::plain(plan, {})),
      lone_(plan, kind_, join.mark, table),
      condition_(conjunction_of(join.conditions, read)),
      failing_(plan, read) {}

LookUp::LookUp(const plan::Plan& plan, const plan::Join& join, const plan::Node& node, const Columns& read,
               const Layout& table)
    : LookUp(plan, join, node, read, table, {}) {}

LookUp::LookUp(const plan::Plan& plan, const plan::AsofJoin& join, const plan::Node& node,
               const Layout& table)
    : LookUp(plan, {.kind = join.kind, .keys = join.keys, .look_up = 1}, node, node.columns, table,
             order_for(join.inequality, join.inequality.left)) {
  inequality_ = join.inequality;
}

void LookUp::run(Step& step, const Operator& stream, const Index& table, const Consumer& out) const {
  PerWorker<Prober> probers;
  stream.run(step, [&](Worker worker, const Batch& batch) {
    probers.get(worker, *this, step, table, worker, out).join(batch);
  });
}

}  // namespace deltaic::operators
