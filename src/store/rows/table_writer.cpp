#include "store/rows/table_writer.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/check.hpp"
#include "base/hash.hpp"
#include "deltaic/error.hpp"
#include "index/sorter.hpp"
#include "store/catalog/storage.hpp"
#include "store/rows/row_finder.hpp"
#include "store/rows/row_writer.hpp"
#include "store/rows/small_change.hpp"
#include "store/rows/table_scan.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::store {
namespace {

/// Writes the consolidated rows of one range of hashes, a batch at a time.
class RangeWriter {
 public:
  RangeWriter(RowWriter& writer, const RowFormat& format, Worker worker)
      : writer_(writer),
        object_(writer.object()),
        format_(format),
        worker_(worker),
        columns_(all_columns(object_)) {}

  void write(const Index& rows, HashRange range) {
    for_each_in(rows, range, [&](const Entry& entry) {
      for (Weight copy = 0; copy < entry.weight; ++copy) insert(entry.bytes);
      if (entry.weight < 0) hold(entry, [&] { retract_held(); });
    });
    retract_held();
    flush_inserts();
  }

  /// As for `divert_conflicts`.
  void add(const Index& rows, HashRange range, const Consumer& conflicts) {
    for_each_in(rows, range, [&](const Entry& entry) {
      if (entry.weight < 0 || format_.has_key()) return hold(entry, [&] { add_held(conflicts); });
      for (Weight copy = 0; copy < entry.weight; ++copy) insert(entry.bytes);
    });
    add_held(conflicts);
    flush_inserts();
  }

 private:
  template <class Visit>
  static void for_each_in(const Index& rows, HashRange range, Visit visit) {
    Cursor cursor(rows);
    for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next())
      visit(cursor.entry());
  }

  template <class Flush>
  void hold(const Entry& entry, Flush flush) {
    held_.push_back(entry);
    if (held_.size() == kBatchRows) flush();
  }

  void insert(std::string_view row) {
    inserts_.push_back(row.data());
    if (inserts_.size() == kBatchRows) flush_inserts();
  }

  void flush_inserts() {
    if (!inserts_.empty()) writer_.insert(worker_, decode(inserts_));
    inserts_.clear();
  }

  duckdb::DataChunk& decode(std::span<const char*> positions) {
    if (positions.size() > room_) {
      room_ = room_ == 0 ? positions.size() : kBatchRows;
      decoded_.Destroy();
      decoded_.Initialize(duckdb::Allocator::DefaultAllocator(), object_.contents.layout().types, room_);
    }
    format_.decode(positions, columns_, decoded_);
    return decoded_;
  }

  duckdb::DataChunk& decode(std::span<const Entry> entries) {
    std::vector<const char*> positions(entries.size());
    std::ranges::transform(entries, positions.begin(), [](const Entry& entry) { return entry.bytes.data(); });
    return decode(positions);
  }

  RowFinder& finder_for_held() {
    if (!finder_) finder_.emplace(object_, format_);
    finder_->look_up(decode(held_));
    return *finder_;
  }

  void retract_held() {
    if (held_.empty()) return;
    RowFinder& finder = finder_for_held();
    std::vector<std::uint64_t> missing(held_.size());
    std::ranges::transform(held_, missing.begin(), [](const Entry& entry) { return -entry.weight; });
    std::vector<RowId> ids;
    // Another row with the same hash may have taken the place of one.
    for (bool has_more = true; has_more && std::ranges::max(missing) > 0;) {
      has_more = finder.read_more(missing, [&](std::size_t held, RowId id, std::string_view row) {
        if (row != held_[held].bytes) return;
        ids.push_back(id);
        --missing[held];
      });
      writer_.erase(std::exchange(ids, {}));
    }
    if (const auto absent = std::ranges::max_element(missing); *absent > 0) {
      throw ConflictError(object_.name() + ": cannot retract a row that it does not hold (" +
                          format_.describe(held_[absent - missing.begin()].bytes) +
                          (format_.has_key() ? ", with these values)" : ")"));
    }
    held_.clear();
  }

  /// The rows of one key are adjacent.
  void add_held(const Consumer& conflicts) {
    if (held_.empty()) return;
    enum Stored : std::uint8_t { kNone, kSame, kOther };
    std::vector<Stored> stored(held_.size());
    if (format_.has_key()) {
      finder_for_held().read_more(std::vector(held_.size(), UINT64_MAX),
                                  [&](std::size_t held, RowId, std::string_view row) {
                                    if (row.starts_with(format_.key_of(held_[held].bytes)))
                                      stored[held] = row == held_[held].bytes ? kSame : kOther;
                                  });
    }
    std::vector<Entry> diverted;
    std::vector<Weight> weights;
    for (std::size_t i = 0; i < held_.size(); ++i) {
      const Entry& entry = held_[i];
      const std::string_view key = format_.key_of(entry.bytes);
      if (entry.weight > 0 && stored[i] == kSame) continue;
      if (entry.weight > 0 && stored[i] == kNone && std::exchange(added_key_, key) != key) {
        insert(entry.bytes);
        continue;
      }
      diverted.push_back(entry);
      weights.push_back(entry.weight);
    }
    if (!diverted.empty()) conflicts(worker_, {decode(diverted), weights.data()});
    held_.clear();
  }

  RowWriter& writer_;
  const Object& object_;
  const RowFormat& format_;
  Worker worker_;
  std::vector<std::size_t> columns_;
  std::vector<const char*> inserts_;
  /// The rows that must be looked for among the stored ones.
  std::vector<Entry> held_;
  std::optional<RowFinder> finder_;
  std::optional<std::string_view> added_key_;
  duckdb::DataChunk decoded_;
  std::size_t room_ = 0;
};

bool has_retraction(const Index& rows) {
  Cursor cursor(rows);
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    if (cursor.entry().weight < 0) return true;
  }
  return false;
}

}  // namespace

struct TableWriter::Impl {
  Impl(Transaction& writing, ObjectId id, Mode writing_mode, bool expects_deletes)
      : transaction(writing),
        object(writing.get(id)),
        mode(writing_mode),
        expect_deletes(expects_deletes),
        format(*object->definition),
        sorter(writing.blobs()) {
    if (object->is_on_shards()) {
      shards = transaction.storage().shards->write(transaction, id, mode);
      return;
    }
    if (mode == Mode::kInsert) writer.emplace(transaction, id, expect_deletes);
    if (mode == Mode::kChange && SmallChange::suits(*object)) small.emplace();
  }

  void sort(Worker worker, const Batch& batch) {
    RowEncoder& encoder = encoders.get(worker, format.encoder());
    encoder.encode(batch.rows);
    if (small && !is_sorting && small->add(encoder, batch)) return;
    is_sorting = true;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const std::uint32_t hash = hash32(format.has_key() ? encoder.key(i) : encoder.row(i));
      if (batch.weights[i] != 0) sorter.add(worker, {hash, encoder.row(i), batch.weights[i]});
    }
  }

  void insert(Worker worker, const Batch& batch) {
    if (std::all_of(batch.weights, batch.weights + batch.size(), [](Weight weight) { return weight == 1; })) {
      writer->insert(worker, batch.rows);
      return;
    }
    check(std::all_of(batch.weights, batch.weights + batch.size(), [](Weight weight) { return weight >= 0; }),
          "an input that only inserts retracted a row");
    for_each_copy(batch, 1, [&](duckdb::DataChunk& rows) { writer->insert(worker, rows); });
  }

  Transaction& transaction;
  ObjectPtr object;
  Mode mode;
  bool expect_deletes;
  RowFormat format;
  PerWorker<RowEncoder> encoders;
  /// Takes the rows until they are too many.
  std::optional<SmallChange> small;
  std::atomic<bool> is_sorting = false;
  Sorter sorter;
  std::optional<RowWriter> writer;
  Consumer conflicts;
  std::unique_ptr<SplitWriter> shards;
};

TableWriter::TableWriter(Transaction& transaction, ObjectId object, Mode mode, bool expect_deletes) {
  transaction.prepare_to_write();
  impl_ = std::make_unique<Impl>(transaction, object, mode, expect_deletes);
}

TableWriter::~TableWriter() = default;

void TableWriter::divert_conflicts(Consumer conflicts) {
  impl_->conflicts = std::move(conflicts);
  impl_->small.reset();
}

void TableWriter::apply(Worker worker, const Batch& batch) {
  if (impl_->shards) {
    impl_->shards->add(batch);
  } else if (impl_->mode == Mode::kInsert) {
    impl_->insert(worker, batch);
  } else {
    impl_->sort(worker, batch);
  }
}

WriteCounts TableWriter::finish() {
  Impl& self = *impl_;
  if (self.shards) return self.shards->finish(false);
  if (self.mode == Mode::kInsert) return self.writer->finish();
  const Object& object = *self.object;
  if (self.mode == Mode::kReplace) {
    scan_rows(self.transaction, object, all_columns(object), {},
              [&](Worker worker, const Batch& batch) { self.sort(worker, {batch.rows, delete_weights()}); });
  }
  if (self.small) {
    if (const auto counts = self.is_sorting ? std::nullopt : self.small->apply(self.transaction, object))
      return *counts;
    self.small->for_each(
        [&](std::string_view row, Weight weight) { self.sorter.add(0, {hash32(row), row, weight}); });
  }
  const Index rows = self.sorter.finish();
  if (rows.runs.empty()) return {};
  const bool finds_rows = self.expect_deletes || (!self.conflicts && has_retraction(rows));
  RowWriter& writer = self.writer.emplace(self.transaction, object.id, finds_rows);
  for_each_range(rows.stored_entries(), [&](Worker worker, HashRange range) {
    self.transaction.check_interrupt();
    RangeWriter own(writer, self.format, worker);
    self.conflicts ? own.add(rows, range, self.conflicts) : own.write(rows, range);
  });
  return writer.finish();
}

}  // namespace deltaic::store
