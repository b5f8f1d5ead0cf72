#include "operators/stored_rows.hpp"

#include <deque>
#include <numeric>
#include "operators/predicate.hpp"
#include "operators/shared_reads.hpp"
#include "store/rows/index_probe.hpp"
#include "store/rows/key_hash.hpp"
#include "store/rows/row_fetcher.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::operators {

class StoredRows::Search final : public Finder {
 public:
  Search(Candidates& found, Visit visit_found, const StoredRows& input, duckdb::ClientContext& context,
         const store::Object& table, const Index& entries, const std::vector<std::size_t>& indexed,
         store::RowId end, KnownProbes* known)
      : Finder(found, std::move(visit_found)),
        input_(input),
        indexed_(indexed),
        end_(end),
        known_(known),
        probe_(entries),
        fetcher_(table, input.sources_) {
    for (const Stage& stage : input.stages_)
      stage.condition ? executors_.emplace_back(context, *stage.condition)
                      : executors_.emplace_back(context, stage.values);
  }

  void look_up(const duckdb::DataChunk& keys) override {
    duckdb::DataChunk indexed;
    for (const std::size_t part : indexed_) indexed.data.push_back(duckdb::Vector::Ref(keys.data[part]));
    indexed.SetCardinalityUnsafe(keys.size());
    hashes_.compute(indexed, indexed_.size());
    // Rows that were written together often have the same key.
    std::vector<std::uint32_t> distinct;
    distinct.reserve(keys.size());
    probe_of_key_.resize(keys.size());
    for (std::size_t key = 0; key < keys.size(); ++key) {
      if (key == 0 || hashes_.hashes()[key] != distinct.back()) distinct.push_back(hashes_.hashes()[key]);
      probe_of_key_[key] = static_cast<std::uint32_t>(distinct.size() - 1);
    }
    if (known_ != nullptr) found_before_ = known_->find(distinct, probe_, fetcher_, end_, known_rows_);
    if (known_ == nullptr ||
        std::ranges::count(found_before_, KnownProbes::Rows::kTooMany, &KnownProbes::Rows::count) > 0)
      probe_.look_up(distinct);
  }

  Keys find(const Keys& keys, Window window) override {
    Keys rest;
    for (const duckdb::sel_t key : keys) {
      const std::uint32_t number = probe_of_key_[key];
      const bool is_known = known_ != nullptr && found_before_[number].count != KnownProbes::Rows::kTooMany;
      if (is_known ? add_known(key, found_before_[number], window) : add_probed(key, number, window))
        rest.push_back(key);
    }
    fetch();
    return rest;
  }

 private:
  /// These two return whether there is more beyond the window.
  bool add_known(duckdb::sel_t key, KnownProbes::Rows rows, Window window) {
    for (std::size_t i = window.first; i < std::min<std::size_t>(rows.count, window.end); ++i)
      add(key, known_rows_[rows.first + i]);
    return rows.count > window.end;
  }

  bool add_probed(duckdb::sel_t key, std::size_t probe, Window window) {
    std::size_t number = 0;
    probe_.for_each_id(probe, [&](store::RowId id) {
      if (id >= end_ || ++number > window.end) return false;
      if (const auto row = number <= window.first ? std::nullopt : fetcher_.find_live(id)) add(key, *row);
      return true;
    });
    return number > window.end;
  }

  void add(duckdb::sel_t key, const store::Found& row) {
    live_.emplace_back(row).label = key;
    if (live_.size() == kBatchRows) fetch();
  }

  void fetch() {
    fetcher_.group(live_);
    for (std::span<const store::Found> rest = live_; !rest.empty();) {
      const duckdb::DataChunk& fetched = fetcher_.fetch_some(rest);
      for (std::size_t i = 0; i < fetched.size(); ++i)
        found().add(rest[i].label, static_cast<duckdb::sel_t>(i), 1, 1);
      rest = rest.subspan(fetched.size());
      duckdb::DataChunk rows;
      for (const duckdb::Vector& column : fetched.data) rows.data.push_back(duckdb::Vector::Ref(column));
      rows.SetCardinalityUnsafe(fetched.size());
      for (std::size_t i = 0; i < input_.stages_.size() && found().count > 0; ++i)
        apply(input_.stages_[i], executors_[i], rows);
      if (found().count == 0) continue;
      duckdb::DataChunk wanted;
      for (const std::size_t place : input_.places_)
        wanted.data.push_back(duckdb::Vector::Ref(rows.data[place]));
      visit(wanted, false);
    }
    live_.clear();
  }

  void apply(const Stage& stage, duckdb::ExpressionExecutor& executor, duckdb::DataChunk& rows) {
    if (!stage.condition) {
      duckdb::DataChunk values;
      values.Initialize(duckdb::Allocator::DefaultAllocator(), stage.types);
      executor.Execute(rows, values);
      std::ranges::move(values.data, std::back_inserter(rows.data));
      return;
    }
    duckdb::SelectionVector passing(rows.size());
    const std::size_t count = executor.SelectExpression(rows, passing);
    if (count == rows.size()) return;
    found().keep(passing, count);
    if (count == 0) return;
    std::iota(found().rows.begin(), found().rows.begin() + static_cast<std::ptrdiff_t>(count), 0);
    rows.Slice(passing, count);
  }

  const StoredRows& input_;
  const std::vector<std::size_t>& indexed_;
  store::RowId end_;
  KnownProbes* known_;
  std::vector<KnownProbes::Rows> found_before_;
  std::vector<store::Found> known_rows_;
  store::KeyHashes hashes_;
  std::vector<std::uint32_t> probe_of_key_;
  store::IndexProbe probe_;
  store::RowFetcher fetcher_;
  std::vector<store::Found> live_;
  std::deque<duckdb::ExpressionExecutor> executors_;
};

StoredRows::StoredRows(const plan::Plan& plan, const plan::Node& input) {
  plan::Columns columns;
  add_stages(plan, input, columns);
  for (const plan::ColumnId column : input.columns) places_.push_back(plan::position_of(columns, column));
}

void StoredRows::add_stages(const plan::Plan& plan, const plan::Node& node, plan::Columns& columns) {
  if (const auto* scan = node.as<plan::Scan>()) {
    std::tie(table_, sources_, columns) = std::tie(scan->table->id, scan->sources, node.columns);
    return;
  }
  add_stages(plan, *node.inputs[0], columns);
  Stage& stage = stages_.emplace_back();
  if (const auto* filter = node.as<plan::Filter>()) {
    stage.condition = conjunction_of(filter->conditions, columns);
    return;
  }
  const plan::Extend& extend = *node.as<plan::Extend>();
  for (const plan::Expr& value : extend.variants[0]) stage.values.push_back(plan::resolve(*value, columns));
  stage.types = plan.types(extend.targets);
  columns = plan::united(columns, extend.targets);
}

MakeFinder StoredRows::finders(const Step& step, const plan::DeltaJoin::Access& access,
                               store::RowId end) const {
  const store::ObjectPtr table = step.transaction.get(table_);
  // A check of a view writes nothing, so it may have to do without the stored one.
  const store::RowIndex* shared = store::find_index(*table, access.index);
  Index entries =
      shared != nullptr ? shared->entries : store::index_rows(step.transaction, table, access.index);
  std::erase_if(entries.runs, [&](const RunPtr& run) { return IdRun(*run).shape().first_id >= end; });
  KnownProbes* known = step.reads != nullptr ? &step.reads->probes.of(table_, access.index, end) : nullptr;
  return [this, &step, &access, table, entries = std::move(entries), end, known](Candidates& found,
                                                                                 Finder::Visit visit) {
    return std::make_unique<Search>(found, std::move(visit), *this, *step.connection.context, *table, entries,
                                    access.indexed, end, known);
  };
}

}  // namespace deltaic::operators
