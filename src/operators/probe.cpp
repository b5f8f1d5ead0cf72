#include "operators/probe.hpp"

#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <numeric>
#include "deltaic/error.hpp"
#include "operators/predicate.hpp"

namespace deltaic::operators {
namespace {

using plan::JoinKind;

constexpr std::uint8_t kHad = 1;
constexpr std::uint8_t kHas = 2;

std::vector<std::size_t> places_of(const plan::Columns& wanted, const plan::Columns& columns) {
  std::vector<std::size_t> places;
  for (const plan::ColumnId column : wanted) places.push_back(plan::position_of(columns, column));
  return places;
}

}  // namespace

Probe::Probe(const plan::Plan& plan, const plan::Node& node, const plan::DeltaJoin::Probe& probe,
             const plan::Columns& columns)
    : from_(places_of(probe.from, columns)),
      never_null_(places_of(probe.never_null, columns)),
      types_(plan.types(probe.columns)) {
  const plan::DeltaJoin& join = *node.as<plan::DeltaJoin>();
  const plan::DeltaJoin::Access& access = join.accesses[probe.access];
  const plan::DeltaJoin::Input& input = join.inputs[access.input];
  const plan::Columns& own = node.inputs[access.input]->columns;
  kind_ = input.kind;
  key_ = places_of(access.key, own);

  const auto locate = [&](const plan::Columns& read) {
    std::vector<Place> places;
    for (const plan::ColumnId column : read) {
      if (plan::contains(own, column)) {
        places.push_back({Place::Side::kInput, plan::position_of(own, column), plan.type(column)});
      } else if (kind_ == JoinKind::kMark && column == input.mark) {
        places.push_back({Place::Side::kMark});
      } else {
        places.push_back({Place::Side::kBatch, plan::position_of(columns, column)});
      }
    }
    return places;
  };
  const plan::Columns matched = plan::columns_in(input.conditions);
  match_ = conjunction_of(input.conditions, matched);
  match_reads_ = locate(matched);
  const plan::Columns filtered = plan::united(probe.columns, plan::columns_in(probe.conditions));
  filter_ = conjunction_of(probe.conditions, filtered);
  results_ = locate(filtered);
}

Probe::Run::Run(const Probe& probe, const Step& step, const Target& target, Worker worker, Consumer out)
    : probe_(probe), step_(step), as_of_(target.as_of), worker_(worker), out_(std::move(out)) {
  const Finder::Visit visit = [this](Candidates& found) { take(found); };
  for (const MakeFinder& make : target.finders) finders_.push_back(make(*found_, visit));
  if (target.changes) changes_ = target.changes(*found_, visit);
  if (probe.match_) match_.emplace(*step.connection.context, *probe.match_);
  if (probe.filter_) filter_.emplace(*step.connection.context, *probe.filter_);
}

void Probe::Run::add(const Batch& batch) {
  batch_ = &batch;
  duckdb::DataChunk keys;
  for (const std::size_t column : probe_.from_)
    keys.data.push_back(duckdb::Vector::Ref(batch.rows.data[column]));
  keys.SetCardinalityUnsafe(batch.size());
  for (const auto& finder : finders_) finder->look_up(keys);
  const Finder::Keys candidates = keys_that_can_match();
  if (probe_.kind_ != JoinKind::kInner) presence_.assign(batch.size(), 0);

  gives_pairs_ = probe_.kind_ == JoinKind::kInner || probe_.kind_ == JoinKind::kLeft;
  if (changes_) {
    changes_->look_up(keys);
    changes_->find(candidates, {});
    std::ranges::fill(presence_, 0);
    gives_pairs_ = false;
  }
  if (gives_pairs_) {
    for (const auto& finder : finders_) finder->find(candidates, {});
  } else {
    find_presence(candidates);
  }
  if (probe_.kind_ != JoinKind::kInner) give_lone_rows();
}

Finder::Keys Probe::Run::keys_that_can_match() const {
  Finder::Keys keys(batch_->size());
  std::iota(keys.begin(), keys.end(), 0);
  for (const std::size_t column : probe_.never_null_) {
    duckdb::UnifiedVectorFormat format;
    batch_->rows.data[column].ToUnifiedFormat(format);
    if (format.validity.CanHaveNull())
      std::erase_if(
          keys, [&](duckdb::sel_t key) { return !format.validity.RowIsValid(format.sel->get_index(key)); });
  }
  return keys;
}

void Probe::Run::find_presence(Finder::Keys keys) {
  const auto is_settled = [&](duckdb::sel_t key) { return presence_[key] == (kHad | kHas); };
  for (const auto& finder : finders_) {
    std::erase_if(keys, is_settled);
    Finder::Keys open = keys;
    for (Window window{0, 1}; !open.empty(); window = {window.end, 8 * window.end}) {
      open = finder->find(open, window);
      std::erase_if(open, is_settled);
    }
  }
}

void Probe::Run::take(Candidates& found) {
  step_.transaction.check_interrupt();
  keep_matches(found);
  for (std::size_t i = 0; probe_.kind_ != JoinKind::kInner && i < found.count; ++i)
    presence_[found.keys[i]] |= (found.before[i] > 0 ? kHad : 0) | (found.after[i] > 0 ? kHas : 0);
  if (gives_pairs_) give_pairs(found);
}

void Probe::Run::keep_matches(Candidates& found) {
  for (std::size_t part = 0; !found.are_sure && part < probe_.key_.size() && found.count > 0; ++part) {
    const duckdb::Vector wanted(batch_->rows.data[probe_.from_[part]],
                                duckdb::SelectionVector(found.keys.data(), found.count), found.count);
    const duckdb::Vector own(found.table->data[probe_.key_[part]],
                             duckdb::SelectionVector(found.rows.data(), found.count), found.count);
    found.keep(chosen_, duckdb::VectorOperations::NotDistinctFrom(wanted, own, nullptr, found.count, &chosen_,
                                                                  nullptr));
  }
  if (!match_) return;
  // A pair that neither state has must not meet the condition.
  if (as_of_ == AsOf::kSign) {
    std::size_t real = 0;
    for (std::size_t i = 0; i < found.count; ++i) {
      chosen_.set_index(real, i);
      real += weight_for(found.keys[i], found.before[i], found.after[i]) != 0 ? 1 : 0;
    }
    found.keep(chosen_, real);
  }
  if (found.count == 0) return;
  duckdb::DataChunk pairs;
  gather(probe_.match_reads_, found, false, pairs);
  found.keep(chosen_, match_->SelectExpression(pairs, chosen_));
}

Weight Probe::Run::weight_for(duckdb::sel_t row, Weight before, Weight after) const {
  Weight weight = batch_->weights[row];
  Weight copies = weight < 0 ? before : after;
  if (as_of_ != AsOf::kSign) copies = as_of_ == AsOf::kBoth ? std::min(before, after) : after - before;
  if (__builtin_mul_overflow(weight, copies, &weight))
    throw QueryError("a join gives more than 2^63 copies of one row");
  return weight;
}

void Probe::Run::give_pairs(Candidates& found) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < found.count; ++i) {
    const Weight weight = weight_for(found.keys[i], found.before[i], found.after[i]);
    found.keys[count] = found.keys[i];
    found.rows[count] = found.rows[i];
    found.after[count] = weight;
    count += weight != 0 ? 1 : 0;
  }
  found.count = count;
  give(found);
}

void Probe::Run::give_lone_rows() {
  Candidates& lone = *found_;
  lone.table = nullptr;
  for (const bool matched : {false, true}) {
    if (probe_.kind_ != JoinKind::kMark && matched != (probe_.kind_ == JoinKind::kSemi)) continue;
    for (duckdb::sel_t row = 0; row < presence_.size(); ++row) {
      const Weight weight = weight_for(row, Weight{((presence_[row] & kHad) != 0) == matched},
                                       Weight{((presence_[row] & kHas) != 0) == matched});
      if (weight != 0) lone.add(row, 0, 0, weight);
    }
    give(lone, matched);
    lone.count = 0;
  }
}

void Probe::Run::gather(std::span<const Place> places, Candidates& found, bool mark,
                        duckdb::DataChunk& rows) const {
  const duckdb::count_t count(found.count);
  rows.data.reserve(places.size());
  for (const auto& [side, column, type] : places) {
    if (side == Place::Side::kMark) {
      rows.data.emplace_back(duckdb::Value::BOOLEAN(mark), count);
    } else if (side == Place::Side::kBatch) {
      rows.data.emplace_back(batch_->rows.data[column], duckdb::SelectionVector(found.keys.data(), count),
                             count);
    } else if (found.table != nullptr) {
      rows.data.emplace_back(found.table->data[column], duckdb::SelectionVector(found.rows.data(), count),
                             count);
    } else {
      rows.data.emplace_back(duckdb::Value(type), count);
    }
  }
  rows.SetCardinalityUnsafe(count);
}

void Probe::Run::give(Candidates& found, bool mark) {
  if (found.count > 0 && filter_) {
    duckdb::DataChunk tested;
    gather(probe_.results_, found, mark, tested);
    found.keep(chosen_, filter_->SelectExpression(tested, chosen_));
  }
  if (found.count == 0) return;
  duckdb::DataChunk rows;
  gather(std::span(probe_.results_).first(probe_.types_.size()), found, mark, rows);
  pass_on({rows, found.after.data()});
}

void Probe::Run::pass_on(const Batch& batch) {
  constexpr std::size_t kFewRows = kBatchRows / 8;
  if (batch.size() >= kFewRows || batch_->size() < kFewRows) return out_(worker_, batch);
  if (held_weights_.size() + batch.size() > kBatchRows) flush();
  if (held_.data.empty() && !probe_.types_.empty())
    held_.Initialize(duckdb::Allocator::DefaultAllocator(), probe_.types_);
  for (std::size_t i = 0; i < held_.data.size(); ++i) held_.data[i].Append(batch.rows.data[i], batch.size());
  held_weights_.insert(held_weights_.end(), batch.weights, batch.weights + batch.size());
}

void Probe::Run::flush() {
  if (held_weights_.empty()) return;
  duckdb::DataChunk rows;
  for (const duckdb::Vector& column : held_.data) rows.data.push_back(duckdb::Vector::Ref(column));
  rows.SetCardinalityUnsafe(held_weights_.size());
  out_(worker_, {rows, held_weights_.data()});
  held_.Reset();
  held_weights_.clear();
}

}  // namespace deltaic::operators
