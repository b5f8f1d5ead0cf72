#pragma once

#include <duckdb/execution/expression_executor.hpp>
#include "operators/finder.hpp"

namespace deltaic::operators {

/// Which copies of an input's rows a probe meets.
enum class AsOf : std::uint8_t {
  /// Those that are there both before and after the step.
  kBoth,
  /// Those before it for a row that goes, and those after it for one that comes.
  kSign,
  /// Those that come or go.
  kChange,
};

/// An input as one probe of one step sees it.
struct Target {
  AsOf as_of = AsOf::kBoth;
  /// Together they find each of its rows once.
  std::vector<MakeFinder> finders;
  /// For `kChange` of a left join: it finds only the rows that change.
  MakeFinder changes;
};

/// One link of a delta join's chain: it joins each batch with one more input.
class Probe {
 public:
  /// The batches hold `columns`.
  Probe(const plan::Plan& plan, const plan::Node& node, const plan::DeltaJoin::Probe& probe,
        const plan::Columns& columns);

  class Run;

 private:
  /// Where a column is: in the batch, or in the input's rows. The mark is in neither.
  struct Place {
    enum class Side : std::uint8_t { kBatch, kInput, kMark };
    Side side = Side::kBatch;
    std::size_t column = 0;
    duckdb::LogicalType type;
  };

  plan::JoinKind kind_;
  /// The key's columns in the batch, those in which a NULL matches nothing, and its columns in the input.
  std::vector<std::size_t> from_;
  std::vector<std::size_t> never_null_;
  std::vector<std::size_t> key_;
  /// What makes a pair a match beside its key, and the columns that that reads.
  plan::Expr match_;
  std::vector<Place> match_reads_;
  /// What the results must meet. The columns that go on are the first of those that it reads.
  plan::Expr filter_;
  std::vector<Place> results_;
  Types types_;
};

/// A probe at work, on one worker. Call `flush` after the last batch.
class Probe::Run {
 public:
  Run(const Probe& probe, const Step& step, const Target& target, Worker worker, Consumer out);

  void add(const Batch& batch);
  void flush();

 private:
  Finder::Keys keys_that_can_match() const;
  /// Goes through the candidates of each key until one is found that is there before the step, and one after.
  void find_presence(Finder::Keys keys);
  void take(Candidates& found);
  void keep_matches(Candidates& found);
  void give_pairs(Candidates& found);
  void give_lone_rows();
  Weight weight_for(duckdb::sel_t row, Weight before, Weight after) const;
  void gather(std::span<const Place> places, Candidates& found, bool mark, duckdb::DataChunk& rows) const;
  /// The candidates' weights `after` are those of the results.
  void give(Candidates& found, bool mark = false);
  void pass_on(const Batch& batch);

  const Probe& probe_;
  const Step& step_;
  AsOf as_of_;
  Worker worker_;
  Consumer out_;
  std::unique_ptr<Candidates> found_ = std::make_unique_for_overwrite<Candidates>();
  std::vector<std::unique_ptr<Finder>> finders_;
  std::unique_ptr<Finder> changes_;
  std::optional<duckdb::ExpressionExecutor> match_;
  std::optional<duckdb::ExpressionExecutor> filter_;
  duckdb::SelectionVector chosen_{kBatchRows};

  const Batch* batch_ = nullptr;
  bool gives_pairs_ = false;
  /// For each row of the batch: whether it had a match, and whether it has.
  std::vector<std::uint8_t> presence_;

  /// Results that are too few for a batch of their own.
  duckdb::DataChunk held_;
  std::vector<Weight> held_weights_;
};

}  // namespace deltaic::operators
