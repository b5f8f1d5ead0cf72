#include "subscriptions/feed.hpp"

#include "database/delta.hpp"
#include "deltaic/subscription.hpp"
#include "sql/definitions.hpp"

namespace deltaic::subscriptions {
namespace {

/// Expiry leaves no history. As for a sink, that is no change to an append-only object.
void refuse_without_history(const store::Object& object) {
  const store::Kind& kind = object.kind();
  if (!kind.keeps_rows())
    throw QueryError(object.name() + " does not keep its rows, so nobody can subscribe to it");
  if (kind.timing().expire_after != 0 && !kind.is_append_only())
    throw QueryError("rows that expire from " + object.name() +
                     " leave no history; subscribe to a materialized view of it");
}

/// Whether a row that some version after `since` had has expired.
bool has_missed_rows(const store::Transaction& transaction, const store::Object& object,
                     const store::Position& since) {
  if (object.contents.timeline.latest_expired == store::kNoTime || !object.has_deletes_since(since))
    return false;
  if (!object.has_only_grown_since(since)) {
    const auto is_forgotten = [](const store::Change& change) {
      const auto inserted = static_cast<std::uint64_t>(change.end.next_row_id - change.start.next_row_id);
      return !change.has_deletes() && change.end.changed_rows - change.start.changed_rows > inserted;
    };
    return std::ranges::any_of(store::changes_since(transaction, object, since), is_forgotten);
  }
  // A row that came and expired in the last version was never there.
  const std::vector<store::Change> changes = store::changes_since(transaction, object, since);
  const store::RowId end =
      std::ranges::find(changes, changes.back().version, &store::Change::version)->start.next_row_id;
  store::Scan scan(transaction, object, std::array{store::kRowIdColumn});
  scan.add_current_rows({since.next_row_id, end});
  store::RowId found = 0;
  scan.read_in_order([&](const duckdb::DataChunk& rows) { found += static_cast<store::RowId>(rows.size()); });
  return found < end - since.next_row_id;
}

}  // namespace

Feed::Feed(std::shared_ptr<database::Database> database, const store::Name& name,
           std::optional<store::Version> since) try
    : database_(std::move(database)) {
  const store::Transaction& transaction = start_reading(
      [&](const store::Transaction& newest) { return sql::require_rows(newest, name)->is_on_shards(); });
  const store::ObjectPtr object = sql::require_rows(transaction, name);
  refuse_without_history(*object);
  id_ = object->id;
  definition_ = object->definition;
  lent_.InitializeEmpty(definition_->types());
  listener_.emplace(database_, id_, bell_);
  // Nobody can have seen a row at version 0.
  version_ = since.value_or(0);
  if (version_ == 0) {
    version_ = transaction.base().version;
    position_ = object->contents.position;
    reading_->scan.emplace(transaction, object, store::all_columns(*object)).add_current_rows();
    return;
  }
  if (version_ > transaction.base().version)
    fail("the store's newest version is " + std::to_string(transaction.base().version));
  if (version_ < object->created) fail("it was created at version " + std::to_string(object->created));
  position_ = database::position_at(transaction, *object, version_).value_or(object->contents.position);
  check_resumable(transaction, object);
  reading_.reset();
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

const store::Transaction& Feed::start_reading(
    const std::function<bool(const store::Transaction&)>& needs_shards) {
  constexpr int kMostAttempts = 100;
  for (int attempt = 1;; ++attempt) {
    client_.may_read_again = false;
    try {
      const store::Transaction& transaction = reading_.emplace(database_->storage(), client_).transaction;
      // The writer's own shards let no state go that it still has.
      if (!database_->storage().journal().is_writer() && needs_shards(transaction))
        database_->storage().shards->hold(transaction);
      return transaction;
    } catch (const Error&) {
      reading_.reset();
      if (!client_.may_read_again || attempt == kMostAttempts) throw;
    }
  }
}

std::optional<Feed::Piece> Feed::next() try {
  const std::optional<Piece> piece = reading_ && reading_->scan ? next_current_rows() : next_change();
  if (reading_) reading_->transaction.check_reads();
  return piece;
} catch (const duckdb::Exception&) {
  sql::rethrow_current();
}

std::optional<Feed::Piece> Feed::next_current_rows() {
  Reading& reading = *reading_;
  while (reading.reader || reading.part < reading.scan->parts()) {
    if (!reading.reader) reading.reader = reading.scan->open(reading.part++);
    if (duckdb::DataChunk* rows = reading.reader->next())
      return Piece{version_, true, Batch{*rows, insert_weights()}};
    reading.reader.reset();
  }
  reading.transaction.check_reads();
  reading_.reset();
  return Piece{version_, true};
}

std::optional<Feed::Piece> Feed::next_change() {
  while (rows_ == nullptr || next_row_ == rows_->size()) {
    rows_ = nullptr;
    next_row_ = 0;
    if (const auto batch = reading_ ? reading_->changes.value().next() : std::nullopt) {
      std::tie(rows_, weights_) = std::tuple(&batch->rows, batch->weights);
      continue;
    }
    reading_.reset();
    if (open_version_) return Piece{*std::exchange(open_version_, std::nullopt)};
    if (!read_changes()) return std::nullopt;
  }
  const auto* versions = duckdb::FlatVector::GetData<std::int64_t>(rows_->data[0]);
  const auto version = static_cast<store::Version>(versions[next_row_]);
  if (open_version_.value_or(version) != version) return Piece{*std::exchange(open_version_, std::nullopt)};
  open_version_ = version;
  const std::size_t first = next_row_;
  next_row_ = std::upper_bound(versions + first, versions + rows_->size(), versions[first]) - versions;
  for (std::size_t column = 0; column < lent_.ColumnCount(); ++column)
    lent_.data[column].Slice(rows_->data[column + 1], first, next_row_);
  lent_.SetCardinalityUnsafe(next_row_ - first);
  return Piece{version, false, Batch{lent_, weights_ + first}};
}

bool Feed::read_changes() {
  bell_.clear();
  if (listener_->has_lost_store()) fail("its store was removed or replaced");
  Audience& audience = listener_->audience();
  std::unique_lock lock(audience.mutex);
  if (!audience.recent.contains(position_.changed_rows) ||
      audience.recent[position_.changed_rows]->after->reshaped > version_) {
    const store::Transaction& transaction = start_reading([&](const store::Transaction& newest) {
      const store::ObjectPtr now = newest.find(id_);
      return now && now->is_on_shards() && now->contents.position != position_;
    });
    const store::ObjectPtr object = transaction.find(id_);
    const std::uint64_t changed =
        object ? object->contents.position.changed_rows - position_.changed_rows : 0;
    if (changed > kBatchRows) lock.unlock();
    try {
      check_resumable(transaction, object);
      if (changed > 0) reading_->changes = store::changes_by_version(transaction, *object, version_);
      if (changed > 0 && lock) share(audience, object);
    } catch (...) {
      reading_.reset();
      throw;
    }
    if (changed == 0 || !lock) {
      std::tie(version_, position_) = std::tie(transaction.base().version, object->contents.position);
      if (changed == 0) reading_.reset();
      return changed > 0;
    }
    reading_.reset();
  }
  shared_ = audience.recent[position_.changed_rows];
  std::tie(version_, position_) = std::tie(shared_->version, shared_->after->contents.position);
  std::tie(rows_, weights_) = std::tuple(&shared_->rows, shared_->weights.data());
  return true;
}

void Feed::share(Audience& audience, store::ObjectPtr object) {
  constexpr std::size_t kMostKept = 64;
  constexpr std::size_t kMostBytes = 16 << 20;
  auto changes = std::make_shared<SharedChanges>();
  changes->after = std::move(object);
  changes->version = reading_->transaction.base().version;
  while (const auto batch = reading_->changes->next()) {
    if (changes->rows.ColumnCount() == 0)
      changes->rows.Initialize(duckdb::Allocator::DefaultAllocator(), batch->rows.GetTypes(), batch->size());
    changes->rows.Append(batch->rows, duckdb::VectorAppendMode::ALLOW_RESIZE);
    changes->weights.insert(changes->weights.end(), batch->weights, batch->weights + batch->size());
  }
  reading_->transaction.check_reads();
  if (changes->rows.GetAllocationSize() > kMostBytes / kMostKept) audience.recent.clear();
  if (audience.recent.size() == kMostKept) audience.recent.erase(audience.recent.begin());
  audience.recent[position_.changed_rows] = std::move(changes);
}

void Feed::check_resumable(const store::Transaction& transaction, const store::ObjectPtr& object) const {
  if (!object) fail("it was dropped or replaced");
  if (object->reshaped > version_)
    fail("its name or its columns changed at version " + std::to_string(object->reshaped));
  if (!store::has_history_after(*object, version_) || !object->has_history_since(position_)) {
    fail("that is behind its retention, which reaches back to version " +
         std::to_string(object->contents.history_start_version));
  }
  if (has_missed_rows(transaction, *object, position_)) fail("rows have expired meanwhile");
}

void Feed::fail(const std::string& cause) const {
  throw ResumeError("cannot give the changes of " + definition_->name.to_string() + " after version " +
                    std::to_string(version_) + ", as " + cause +
                    "; forget its rows, and subscribe from the start");
}

}  // namespace deltaic::subscriptions
