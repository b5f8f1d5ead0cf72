// The contract of every operator.
//
// In one step an operator runs its inputs, which give it their changes, and gives its own change to its
// consumer. The first build is a step like any other, whose change is every row.
//
// - An operator is immutable. All that it remembers is in the step's indexes, so a step that throws is undone
//   by dropping them, and a store that reopens needs only the same plan. Beside that it may only cache what a
//   table holds.
// - One with state is run once in each step, and none from inside its own view's `parallel_for`. (To those
//   in a recursion, each level is a step.) It may call
//   its consumer from several workers, and must expect the same of its inputs.
// - Its change need not be consolidated, but each row in it is in the result before the step or after it.
//   So no expression ever sees a row that never existed, such as a new order with a deleted product.
// - Its work is in proportion to the rows that the change reaches, not to its state.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "index/index.hpp"
#include "store/catalog/transaction.hpp"
#include "zset/batch.hpp"

namespace deltaic::store {
class Post;
}

namespace deltaic::operators {

/// An index on its way through a step.
struct Revision {
  Index before;
  Index change;

  Index after() const {
    Index sum = before;
    sum.add(change);
    return sum;
  }
};

/// Which of a view's indexes.
using Slot = std::size_t;

using Watermarks = std::map<store::ObjectId, store::Time>;

/// The rows of a stream that one step takes: those with ids in [first, end), less the refused ones.
struct StreamPart {
  store::RowId first = 0;
  store::RowId end = 0;
  /// Ascending.
  std::vector<store::RowId> refused;
};

/// What a step of a continuous table needs to know beyond that of a view.
struct Streams {
  std::map<store::ObjectId, StreamPart> parts;
  /// As they are after those rows.
  Watermarks watermarks;
  /// No stream row before this time can affect a result any more.
  store::Time horizon = store::kNoTime;
  /// Whether one worker reads a stream, so that results which go row by row keep its order.
  bool keeps_order = false;
  /// Takes a row on which an expression failed, from any worker. If empty, the step fails instead.
  std::function<void(const std::string& reason, const std::vector<std::string>& names,
                     duckdb::DataChunk& row)>
      reject;
  /// If set, it is shown each session by the times of stream rows: from which on one could have joined it,
  /// and where it ends. That is `kEndOfTime` while it is open.
  std::function<void(store::Time from, store::Time end)> check_session;
};

struct SharedReads;
class FunctionResults;

/// The clock in one step, and what the operators have found out about its future.
struct StepClock {
  /// At the last step, and in this one.
  store::Time before = store::kNoTime;
  store::Time now = store::kNoTime;
  /// The first time at which it alone can change a row.
  store::Time due = store::kEndOfTime;
  /// If present, the same for the watermark of each input. Most stores have no use for it.
  std::optional<Watermarks> awaited;

  void wake_at(store::Time time) { due = std::min(due, time); }
  void await(store::ObjectId input, store::Time watermark) {
    store::Time& least = awaited.value().try_emplace(input, watermark).first->second;
    least = std::min(least, watermark);
  }
};

/// One refresh of one view.
struct Step {
  const store::Transaction& transaction;
  /// In a transaction, with the view's settings.
  duckdb::Connection& connection;
  std::vector<Index> indexes;
  /// How far each input has been read. Absent in a first build.
  std::optional<std::map<store::ObjectId, store::Position>> cursors;

  /// The watermarks as of the cursors, for the inputs whose watermarks the plan follows.
  Watermarks cursor_watermarks;
  /// Null unless the plan has a stream.
  const Streams* streams = nullptr;

  /// Null unless other views read the same changes at the same time.
  SharedReads* reads = nullptr;
  /// The size of the hash tables that all views keep from one step to the next. Null if this one may keep
  /// none.
  std::atomic<std::uint64_t>* cached_bytes = nullptr;
  StepClock clock;
  /// For a plan that is cut. Its exchanges have the channels from the first on.
  std::shared_ptr<store::Post> post;
  std::uint64_t first_channel = 0;
  /// Null unless the query calls the user's functions.
  FunctionResults* results = nullptr;
  /// It is for a further level of a recursion, so nothing else has changed.
  bool is_repeat = false;
  /// For each recursion that is running, by its number: the change of one level.
  std::map<std::size_t, Index> levels;
  /// Why parts were computed again from whole inputs.
  std::vector<std::string> recomputed;
  /// The changes of shared subplans that have run, by their numbers.
  std::map<std::size_t, Index> shared;
  /// The shared indexes that have been revised.
  std::map<Slot, Revision> shared_revisions;

  bool is_first() const { return !cursors; }
  /// The time for which the state holds.
  store::Time time_before() const { return is_first() || is_repeat ? clock.now : clock.before; }
  BlobSpace& blobs() const { return transaction.blobs(); }
  /// For any list that can grow with the rows of one key.
  MemoryBudget& memory() const { return blobs().memory(); }

  Index& optional_index(std::size_t number) { return indexes[indexes.size() - 1 - number]; }
  /// For an operator without state, which then gives all its rows as they are now.
  Step from_nothing() const { return {.transaction = transaction, .connection = connection}; }

  /// Adds the change to the view's state.
  Revision revise(Slot slot, Index change) {
    Revision revision{indexes[slot], std::move(change)};
    indexes[slot].add(revision.change);
    return revision;
  }
};

class Operator {
 public:
  virtual ~Operator() = default;
  /// The batches hold the columns of the operator's node.
  virtual void run(Step& step, const Consumer& out) const = 0;
};

using OperatorPtr = std::shared_ptr<const Operator>;

}  // namespace deltaic::operators
