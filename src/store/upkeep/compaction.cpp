#include "store/upkeep/compaction.hpp"

#include "base/sizes.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/dead_rows.hpp"
#include "store/rows/piece_writer.hpp"
#include "store/rows/scan.hpp"
#include "store/upkeep/folding.hpp"
#include "store/upkeep/history.hpp"
#include "store/upkeep/index_merger.hpp"

namespace deltaic::store {
namespace {

/// The ids of small segments that are mostly dead soon cost more to keep track of than their rows to write.
std::uint64_t few_dead_inline_rows() { return 1 + sizes().few_dead_rows / 8; }
constexpr std::uint64_t kRowsRewrittenForEachChanged = 4;

bool is_large(const Segment& segment) { return is_large(segment.piece, segment.live_rows()); }

bool is_wasteful(const Segment& segment) {
  return segment.dead_rows >= sizes().few_dead_rows && segment.dead_rows * 10 > segment.piece.rows * 3;
}

/// The first of the small segments at the end that are due to be folded, or the end if none are.
std::size_t first_to_fold(std::span<const Segment> segments, const BackgroundUpkeep& background) {
  std::size_t first = segments.size();
  Fold fold;
  std::uint64_t dead = 0;
  for (std::size_t i = segments.size();
       i-- > 0 && !is_large(segments[i]) && !background.ends_a_merge(segments[i].piece.blob);) {
    fold.add(segments[i].piece, segments[i].live_rows());
    if (segments[i].live_rows() > 0) dead += segments[i].dead_rows;
    if (fold.is_due() ||
        (fold.rows() <= sizes().inline_rows && dead >= std::max(fold.rows(), few_dead_inline_rows())))
      first = i;
  }
  return first;
}

std::vector<Segment> rewrite(Storage& storage, Client* client, const ObjectPtr& object,
                             std::span<const Segment> segments) {
  std::vector<std::size_t> columns = all_columns(*object);
  // Ids without gaps need not be stored.
  std::optional<RowId> first_id = segments.front().piece.first_row_id;
  std::uint64_t rows = 0;
  for (const Segment& segment : segments) rows += segment.live_rows();
  if (*first_id + static_cast<RowId>(rows) != segments.back().piece.end_row_id) {
    first_id.reset();
    columns.push_back(kRowIdColumn);
  }
  Scan scan(storage, client, object, columns);
  for (const Segment& segment : segments) scan.add_segment(segment);
  PieceWriter writer(storage, *object, first_id);
  scan.read_in_order([&](duckdb::DataChunk& batch) {
    if (client != nullptr) client->rows_read += batch.size();
    writer.add(0, batch);
  });
  std::vector<Segment> rewritten;
  for (Piece& piece : writer.finish()) rewritten.push_back({std::move(piece)});
  return rewritten;
}

/// Whether a fold would be most of a commit's work, and only moves rows, so that deletes can go on beside it.
bool suits_background(std::span<const Segment> segments, std::uint64_t changed_rows) {
  std::uint64_t rows = 0;
  for (const Segment& segment : segments) {
    if (segment.dead_rows > 0) return false;
    rows += segment.piece.rows;
  }
  return rows > std::max(sizes().inline_rows, kRowsRewrittenForEachChanged * changed_rows);
}

/// Rows that were deleted during the fold are in its output. Only if that is one segment is it known where.
void install_fold(std::vector<Segment>& segments, const std::vector<Segment>& inputs,
                  std::vector<Segment> outputs) {
  const auto blob_of = [](const Segment& segment) { return segment.piece.blob.get(); };
  const auto found = std::ranges::search(segments, inputs, {}, blob_of, blob_of);
  for (const Segment& segment : found) outputs[0].set_dead_rows(outputs[0].dead_rows + segment.dead_rows);
  if (found.empty() || (outputs[0].dead_rows > 0 && outputs.size() > 1)) return;
  segments.insert(segments.erase(found.begin(), found.end()), outputs.begin(), outputs.end());
}

void fold_in_background(Storage& storage, BackgroundUpkeep& background, Object& object,
                        const std::vector<Segment>& inputs) {
  background.defer(
      object, inputs.back().piece.blob, [&storage, then = std::make_shared<const Object>(object), inputs] {
        const std::vector<Segment> outputs = rewrite(storage, nullptr, then, inputs);
        for (const Segment& segment : inputs) segment.piece.blob->check_reads();
        for (const Segment& segment : outputs) storage.blobs().make_durable({&segment.piece.blob, 1});
        return [inputs, outputs](Object& later) { install_fold(later.contents.segments, inputs, outputs); };
      });
}

/// Replaces some of an object's segments. Name them in order.
class Compactor {
 public:
  Compactor(const Transaction& transaction, Object& object) : transaction_(transaction), object_(object) {}

  void replace(std::span<const Segment> segments) {
    if (segments.empty()) return;
    if (!before_) before_ = std::make_shared<const Object>(object_);
    keep_until(segments.data());
    done_ += segments.size();
    removed_.insert(removed_.end(), segments.begin(), segments.end());
    keep_for_history(transaction_, before_, segments, object_.contents.history);
    if (std::ranges::any_of(segments, [](const Segment& segment) { return segment.live_rows() > 0; }))
      std::ranges::move(rewrite(transaction_.storage(), &transaction_.client(), before_, segments),
                        std::back_inserter(kept_));
  }

  void finish() {
    if (removed_.empty()) return;
    keep_until(std::to_address(object_.contents.segments.end()));
    object_.contents.segments = std::move(kept_);
    forget_dead(object_.contents, removed_, transaction_.blobs());
    fold_history(transaction_, object_);
  }

 private:
  void keep_until(const Segment* end) {
    for (; object_.contents.segments.data() + done_ != end; ++done_)
      kept_.push_back(object_.contents.segments[done_]);
  }

  const Transaction& transaction_;
  Object& object_;
  ObjectPtr before_;
  std::size_t done_ = 0;
  std::vector<Segment> kept_;
  std::vector<Segment> removed_;
};

void save(Transaction& transaction, Object object) {
  transaction.edit_contents(object.id, [&](Contents& contents) { contents = std::move(object.contents); });
  transaction.edit_progress(object.id, [&](Progress& progress) { progress = std::move(object.progress); });
}

}  // namespace

void compact_some(const Transaction& transaction, BackgroundUpkeep& background, Object& object,
                  std::uint64_t changed_rows) {
  if (changed_rows == 0) return;
  const std::span<const Segment> segments = object.contents.segments;
  std::size_t tail = first_to_fold(object.contents.segments, background);
  std::vector<Segment> deferred;
  if (const auto due = segments.subspan(tail); suits_background(due, changed_rows)) {
    deferred.assign(due.begin(), due.end());
    tail = segments.size();
  }
  std::uint64_t budget = sizes().piece_rows + kRowsRewrittenForEachChanged * changed_rows;
  Compactor compactor(transaction, object);
  for (std::size_t i = 0; i < tail; ++i) {
    const Segment& segment = segments[i];
    if (segment.live_rows() == 0 || (is_wasteful(segment) && segment.live_rows() <= budget)) {
      budget -= segment.live_rows();
      compactor.replace(segments.subspan(i, 1));
    }
  }
  compactor.replace(segments.subspan(tail));
  compactor.finish();
  if (!deferred.empty()) fold_in_background(transaction.storage(), background, object, deferred);
}

void compact_uncommitted(Transaction& transaction, ObjectId id) {
  Object object = *transaction.get(id);
  const std::span<const Segment> segments = object.contents.segments;
  const auto is_committed = [](const Segment& segment) { return segment.piece.blob->is_committed(); };
  const auto own = std::find_if(segments.rbegin(), segments.rend(), is_committed).base();
  const auto folded =
      own + static_cast<std::ptrdiff_t>(first_to_fold({own, segments.end()}, BackgroundUpkeep()));
  Compactor compactor(transaction, object);
  compactor.replace({folded, segments.end()});
  compactor.finish();
  merge_uncommitted_runs(object, transaction.blobs());
  save(transaction, std::move(object));
}

void rewrite_segments(Transaction& transaction, ObjectId id, const std::function<bool(const Segment&)>& due) {
  Object object = *transaction.get(id);
  const std::span<const Segment> segments = object.contents.segments;
  const auto is_done = [&](const Segment& segment) { return is_large(segment) && !due(segment); };
  Compactor compactor(transaction, object);
  for (auto first = segments.begin(); first != segments.end();) {
    const auto end = is_done(*first) ? first + 1 : std::find_if(first, segments.end(), is_done);
    if (end - first > 1 || due(*first)) compactor.replace({first, end});
    first = end;
  }
  compactor.finish();
  save(transaction, std::move(object));
}

void compact_fully(Transaction& transaction, ObjectId id) {
  transaction.prepare_to_write();
  const std::size_t layout = transaction.get(id)->contents.layouts->size() - 1;
  rewrite_segments(transaction, id, [&](const Segment& segment) {
    return segment.dead_rows > 0 || segment.piece.layout != layout;
  });
  Object object = *transaction.get(id);
  purge_history(transaction, object);
  merge_all_runs(transaction, object);
  save(transaction, std::move(object));
}

}  // namespace deltaic::store
