#include "store/rows/table_writer.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/check.hpp"
#include "deltaic/error.hpp"
#include "store/rows/row_writer.hpp"
#include "store/rows/small_change.hpp"
#include "store/rows/table_scan.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::store {
namespace {

/// Collects encoded rows, and hands them to a writer a batch at a time.
class PendingRows {
 public:
  PendingRows(RowWriter& writer, Worker worker, bool are_deletes)
      : writer_(writer), worker_(worker), are_deletes_(are_deletes), columns_(all_columns(writer.object())) {}

  void add(std::string_view row, RowId id = 0) {
    positions_.push_back(row.data());
    if (are_deletes_) ids_.push_back(id);
    if (positions_.size() == kBatchRows) flush();
  }

  void flush() {
    if (positions_.empty()) return;
    if (rows_.ColumnCount() == 0) {
      Types types = writer_.object().contents.layouts->back();
      if (are_deletes_) types.emplace_back(duckdb::LogicalType::BIGINT);
      rows_.Initialize(duckdb::Allocator::DefaultAllocator(), types, positions_.size());
    }
    writer_.format().decode(positions_, columns_, rows_);
    if (are_deletes_) {
      std::ranges::copy(ids_, duckdb::FlatVector::GetDataMutable<RowId>(rows_.data.back()));
      writer_.erase(worker_, rows_);
    } else {
      writer_.insert(worker_, rows_);
    }
    positions_.clear();
    ids_.clear();
  }

 private:
  RowWriter& writer_;
  Worker worker_;
  bool are_deletes_;
  std::vector<std::size_t> columns_;
  std::vector<const char*> positions_;
  std::vector<RowId> ids_;
  duckdb::DataChunk rows_;
};

bool has_retraction(const Index& rows) {
  Cursor cursor(rows);
  for (cursor.seek(0); cursor.valid(); cursor.next()) {
    if (cursor.entry().weight < 0) return true;
  }
  return false;
}

/// The rows are in the locator's order, so its cursor only moves forwards.
void write_range(RowWriter& writer, Worker worker, const Index& rows, HashRange range) {
  const RowFormat& format = writer.format();
  PendingRows inserts(writer, worker, false);
  PendingRows deletes(writer, worker, true);
  Cursor located(writer.locator().value_or(Index{}));
  located.expect(rows);
  Cursor cursor(rows);
  for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next()) {
    const auto [hash, row, weight] = cursor.entry();
    for (Weight copy = 0; copy < weight; ++copy) inserts.add(row);
    if (weight > 0) continue;
    const RowAddress address(row, format.key_of(row));
    located.seek_key(hash, address.bytes());
    for (Weight copy = 0; copy > weight; --copy, located.next()) {
      if (!located.valid()) {
        throw ConflictError(writer.object().name() + ": cannot retract a row that it does not hold (" +
                            format.describe(row) + (format.has_key() ? ", with these values)" : ")"));
      }
      deletes.add(row, row_id_of(located.entry(), address.bytes().size()));
    }
  }
  inserts.flush();
  deletes.flush();
}

/// Like `write_range`, for `divert_conflicts`. The rows of one key are adjacent.
void add_range(RowWriter& writer, Worker worker, const Index& rows, HashRange range,
               const Consumer& conflicts) {
  const RowFormat& format = writer.format();
  PendingRows inserts(writer, worker, false);
  Cursor located(writer.locator().value_or(Index{}));
  located.expect(rows);
  std::optional<std::string_view> added_key;
  std::vector<const char*> positions;
  std::vector<Weight> weights;
  const auto divert = [&] {
    if (positions.empty()) return;
    duckdb::DataChunk chunk;
    chunk.Initialize(duckdb::Allocator::DefaultAllocator(), writer.object().contents.layouts->back());
    format.decode(positions, all_columns(writer.object()), chunk);
    conflicts(worker, {chunk, weights.data()});
    positions.clear();
    weights.clear();
  };
  Cursor cursor(rows);
  for (cursor.seek(range.first); cursor.valid() && cursor.entry().hash <= range.last; cursor.next()) {
    const auto [hash, row, weight] = cursor.entry();
    if (weight > 0 && !format.has_key()) {
      for (Weight copy = 0; copy < weight; ++copy) inserts.add(row);
      continue;
    }
    if (weight > 0) {
      const std::string_view key = format.key_of(row);
      located.seek_key(hash, key);
      if (located.valid() && located.entry().bytes.starts_with(row)) continue;
      if (!located.valid() && std::exchange(added_key, key) != key) {
        inserts.add(row);
        continue;
      }
    }
    positions.push_back(row.data());
    weights.push_back(weight);
    if (positions.size() == kBatchRows) divert();
  }
  inserts.flush();
  divert();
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
    if (mode == Mode::kInsert) writer.emplace(transaction, id, expect_deletes);
    if (mode == Mode::kChange && SmallChange::suits(*object)) small.emplace();
  }

  void sort(Worker worker, const Batch& batch) {
    RowEncoder& encoder = encoders.get(worker, format.encoder());
    encoder.encode(batch.rows);
    if (small && !is_sorting && small->add(encoder, batch)) return;
    is_sorting = true;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const RowAddress address(encoder.row(i), format.has_key() ? encoder.key(i) : std::string_view());
      if (batch.weights[i] != 0) sorter.add(worker, {address.hash(), encoder.row(i), batch.weights[i]});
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
  if (impl_->mode == Mode::kInsert) {
    impl_->insert(worker, batch);
  } else {
    impl_->sort(worker, batch);
  }
}

WriteCounts TableWriter::finish() {
  Impl& self = *impl_;
  if (self.mode == Mode::kInsert) return self.writer->finish();
  const Object& object = *self.object;
  if (self.mode == Mode::kReplace) {
    scan_rows(self.transaction, object, all_columns(object), {},
              [&](Worker worker, const Batch& batch) { self.sort(worker, {batch.rows, delete_weights()}); });
  }
  if (self.small) {
    if (const auto counts = self.is_sorting ? std::nullopt : self.small->apply(self.transaction, object))
      return *counts;
    self.small->for_each([&](std::string_view row, Weight weight) {
      self.sorter.add(0, {RowAddress(row, {}).hash(), row, weight});
    });
  }
  const Index rows = self.sorter.finish();
  if (rows.runs.empty()) return {};
  const bool keep_locator =
      self.expect_deletes || object.contents.locator || (!self.conflicts && has_retraction(rows));
  RowWriter& writer = self.writer.emplace(self.transaction, object.id, keep_locator);
  const std::size_t parts = hash_ranges_for(rows.stored_entries());
  parallel_for(parts, parts > 1, [&](Worker worker, std::size_t part) {
    self.transaction.check_interrupt();
    if (self.conflicts) return add_range(writer, worker, rows, HashRange::part(part, parts), self.conflicts);
    write_range(writer, worker, rows, HashRange::part(part, parts));
  });
  return writer.finish();
}

}  // namespace deltaic::store
