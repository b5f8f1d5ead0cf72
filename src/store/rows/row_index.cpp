#include "store/rows/row_index.hpp"

#include <duckdb/common/vector/flat_vector.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>
#include "base/sizes.hpp"
#include "index/id_sorter.hpp"
#include "store/rows/key_check.hpp"
#include "store/rows/key_hash.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::store {
namespace {

struct Wanted {
  IndexKey key;
  bool is_unique = false;
};

/// Rows with a NULL in it count too, if there can be any.
IndexKey whole_key(const Object& object, const std::vector<std::size_t>& columns) {
  const auto may_be_null = [&](std::size_t column) { return !object.definition->columns[column].not_null; };
  return {.column_ids = object.column_ids(columns), .has_nulls = std::ranges::any_of(columns, may_be_null)};
}

/// The primary key is first.
std::vector<Wanted> wanted_indexes(const Object& object) {
  const Definition& definition = *object.definition;
  std::vector<Wanted> wanted;
  if (definition.has_reliable_key() || !definition.implied_key.empty())
    wanted.push_back({row_key(object), definition.has_reliable_key()});
  for (const DeclaredIndex& index : definition.indexes) {
    IndexKey key = key_of(object, index);
    const auto same = std::ranges::find(wanted, key, &Wanted::key);
    (same != wanted.end() ? *same : wanted.emplace_back(Wanted{std::move(key)})).is_unique |= index.is_unique;
  }
  return wanted;
}

/// The ids from `first` on that one sort can take.
RowIdRange next_slice(const Contents& contents, RowId first, std::uint64_t most_rows) {
  auto segment = std::ranges::upper_bound(contents.segments, first, {},
                                          [](const Segment& each) { return each.piece.end_row_id; });
  if (segment == contents.segments.end()) return {first, first};
  RowIdRange slice{.first = std::max(first, segment->piece.first_row_id)};
  for (std::uint64_t rows = 0; segment != contents.segments.end() && rows < most_rows; ++segment) {
    rows += segment->live_rows();
    slice.end = std::min(segment->piece.end_row_id, slice.first + IdSorter::kWidestRange);
  }
  return slice;
}

/// The least and the greatest value of a key's first column, if it has integers or times.
struct KeyBounds {
  static std::optional<KeyBounds> for_key(const Object& object, const IndexKey& key) {
    if (!key.expressions.empty() || key.column_ids.empty()) return std::nullopt;
    using enum duckdb::LogicalTypeId;
    const duckdb::LogicalTypeId type = object.definition->columns[columns_of(object, key).front()].type.id();
    return type == INTEGER || type == BIGINT || type == TIMESTAMP ? std::optional(KeyBounds()) : std::nullopt;
  }

  template <class T>
  void add(const duckdb::Vector& column) {
    for (const auto value : column.Values<T>()) {
      // Rows with a NULL can be equal too.
      least = std::min<std::int64_t>(least, value.IsValid() ? value.GetValue() : INT64_MIN);
      if (value.IsValid()) greatest = std::max<std::int64_t>(greatest, value.GetValue());
    }
  }

  std::int64_t least = INT64_MAX;
  std::int64_t greatest = INT64_MIN;
};

/// Hashes keys for a sorter, on one thread.
class KeyFeeder {
 public:
  KeyFeeder(const Transaction& transaction, const Object& object, const IndexKey& key,
            std::optional<KeyBounds> no_rows)
      : bounds(no_rows),
        key_(key),
        compute_(key.expressions.empty() ? nullptr : transaction.client().bind_key(object, key)) {}

  /// `rows` has the key's columns, and then the ids.
  void feed(Worker worker, duckdb::DataChunk& rows, IdSorter& sorter) {
    if (bounds) {
      const duckdb::Vector& first = rows.data.front();
      first.GetType().id() == duckdb::LogicalTypeId::INTEGER ? bounds->add<std::int32_t>(first)
                                                             : bounds->add<std::int64_t>(first);
    }
    hashes_.compute(compute_ ? compute_(rows) : rows,
                    compute_ ? key_.expressions.size() : key_.column_ids.size());
    rows.data.back().Flatten();
    const auto* ids = duckdb::FlatVector::GetData<RowId>(rows.data.back());
    if (key_.has_nulls || !hashes_.any_has_null()) return sorter.add(worker, hashes_.hashes(), ids);
    std::vector<std::uint32_t> kept;
    std::vector<RowId> kept_ids;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (hashes_.has_null(row)) continue;
      kept.push_back(hashes_.hashes()[row]);
      kept_ids.push_back(ids[row]);
    }
    sorter.add(worker, kept, kept_ids.data());
  }

  std::optional<KeyBounds> bounds;

 private:
  const IndexKey& key_;
  KeyFunction compute_;
  KeyHashes hashes_;
};

struct IndexedRows {
  Index entries;
  std::optional<KeyBounds> bounds;
};

/// It finds the bounds only for a key that `is_unique`.
IndexedRows index_with_bounds(const Transaction& transaction, const ObjectPtr& object, const IndexKey& key,
                              RowId first, bool is_unique) {
  // Sorting may take a pair's 8 bytes twice, and an eighth of the limit.
  const std::uint64_t most_rows = std::min(sizes().sorted_ids, transaction.blobs().memory().limit() / 128);
  std::vector<std::size_t> columns = columns_of(*object, key);
  columns.push_back(kRowIdColumn);
  PerWorker<KeyFeeder> feeders;
  IndexedRows all{.bounds = is_unique ? KeyBounds::for_key(*object, key) : std::nullopt};
  for (RowIdRange slice = next_slice(object->contents, first, most_rows); slice.first < slice.end;
       slice = next_slice(object->contents, slice.end, most_rows)) {
    IdSorter sorter(transaction.blobs(), slice.first, slice.end);
    Scan scan(transaction, object, columns);
    scan.add_current_rows(slice);
    scan.run([&](Worker worker, const Batch& batch) {
      feeders.get(worker, transaction, *object, key, all.bounds).feed(worker, batch.rows, sorter);
    });
    if (RunPtr run = sorter.finish()) all.entries.runs.push_back(std::move(run));
  }
  feeders.for_each([&](Worker, const KeyFeeder& feeder) {
    if (const auto& own = feeder.bounds; own && all.bounds)
      all.bounds = {std::min(all.bounds->least, own->least), std::max(all.bounds->greatest, own->greatest)};
  });
  return all;
}

}  // namespace

std::vector<std::size_t> columns_of(const Object& object, const IndexKey& key) {
  std::vector<std::size_t> columns = key.column_ids;
  for (std::size_t& column : columns) column = object.contents.layout().place_of(column).value();
  return columns;
}

IndexKey key_of(const Object& object, const DeclaredIndex& index) {
  return {object.column_ids(index.columns), index.expressions};
}

IndexKey row_key(const Object& object) {
  const Definition& definition = *object.definition;
  if (definition.has_reliable_key()) return whole_key(object, definition.primary_key);
  if (!definition.implied_key.empty()) return whole_key(object, definition.implied_key);
  // One from before a column was added will do.
  const auto& indexes = object.contents.indexes;
  const auto known = std::ranges::find_if(
      indexes, [](const RowIndex& index) { return index.key.has_nulls && !index.is_shared; });
  return known != indexes.end() ? known->key
                                : IndexKey{.column_ids = object.contents.layout().ids, .has_nulls = true};
}

const RowIndex* find_index(const Object& object, const IndexKey& key) {
  const auto found = std::ranges::find(object.contents.indexes, key, &RowIndex::key);
  return found != object.contents.indexes.end() && object.contents.is_covered_by(*found) ? &*found : nullptr;
}

void fit_indexes(Transaction& transaction, ObjectId id, bool finds_rows) {
  const ObjectPtr object = transaction.get(id);
  const std::vector<RowIndex>& present = object->contents.indexes;
  if (object->is_on_shards()) return;
  if (present.empty() && !finds_rows && !object->definition->calls_for_indexes()) return;
  std::vector<Wanted> wanted = wanted_indexes(*object);
  if (IndexKey key = row_key(*object); std::ranges::count(wanted, key, &Wanted::key) == 0 &&
                                       (finds_rows || find_index(*object, key) != nullptr))
    wanted.push_back({std::move(key)});
  for (const RowIndex& index : present) {
    if (index.is_shared && std::ranges::count(wanted, index.key, &Wanted::key) == 0)
      wanted.push_back({index.key});
  }
  if (std::ranges::equal(wanted, present, {}, &Wanted::key, &RowIndex::key)) return;

  transaction.prepare_to_write();
  std::vector<RowIndex> indexes;
  for (const auto& [key, is_unique] : wanted) {
    if (const RowIndex* known = find_index(*object, key)) {
      indexes.push_back(*known);
      continue;
    }
    const auto [entries, bounds] = index_with_bounds(transaction, object, key, 0, is_unique);
    indexes.push_back({key, entries, object->contents.position.next_row_id});
    if (bounds) indexes.back().ceiling = bounds->greatest;
    if (is_unique) check_keys(transaction, *object, {key, entries});
  }
  transaction.edit_contents(id, [&](Contents& contents) { contents.indexes = std::move(indexes); });
}

Index index_rows(const Transaction& transaction, const ObjectPtr& object, const IndexKey& key) {
  return index_with_bounds(transaction, object, key, 0, false).entries;
}

std::uint64_t index_new_rows(const Transaction& transaction, const std::shared_ptr<Object>& object,
                             bool skips_repeats) {
  Contents& contents = object->contents;
  if (contents.indexes.empty()) return 0;
  const std::vector<Wanted> wanted = wanted_indexes(*object);
  const std::uint64_t rows = contents.rows;
  // More rows than these take all cores, and all the memory, for one index at a time.
  const auto count =
      static_cast<std::uint64_t>(contents.position.next_row_id - contents.indexes.front().end_row_id);
  const auto is_unique = [&](const RowIndex& index) {
    const auto own = std::ranges::find(wanted, index.key, &Wanted::key);
    return own != wanted.end() && own->is_unique;
  };
  std::vector<IndexedRows> all_added(contents.indexes.size());
  parallel_for(
      all_added.size(), count >= kBatchRows && count <= sizes().piece_rows, [&](Worker, std::size_t i) {
        const RowIndex& index = contents.indexes[i];
        all_added[i] = index_with_bounds(transaction, object, index.key, index.end_row_id, is_unique(index));
      });
  for (std::size_t i = 0; i < all_added.size(); ++i) {
    RowIndex& index = contents.indexes[i];
    const auto& [added, bounds] = all_added[i];
    if (contents.rows == 0) index.entries = {};
    if (contents.is_covered_by(index)) continue;
    if (index.entries.runs.empty()) index.ceiling = INT64_MIN;
    // New ids and times are mostly above all earlier ones, and then need no look-up.
    const bool are_new = bounds && index.ceiling && bounds->least > *index.ceiling;
    index.ceiling =
        bounds && index.ceiling ? std::optional(std::max(*index.ceiling, bounds->greatest)) : std::nullopt;
    if (is_unique(index)) {
      const bool skips =
          skips_repeats && index.key == wanted.front().key && object->definition->has_reliable_key();
      const Index stored = are_new ? Index{} : index.entries;
      // A skipped row is in no change, so no reader ever sees it.
      mark_dead(contents, check_keys(transaction, *object, {index.key, added, stored, skips}), 0,
                transaction.blobs());
    }
    index.entries.add(added);
    index.end_row_id = contents.position.next_row_id;
  }
  return rows - contents.rows;
}

void index_appended_rows(Transaction& transaction, ObjectId id) {
  if (!transaction.get(id)->contents.indexes.empty()) {
    const auto object = std::make_shared<Object>(*transaction.get(id));
    std::erase_if(object->contents.indexes,
                  [](const RowIndex& index) { return index.key.has_nulls && !index.is_shared; });
    index_new_rows(transaction, object);
    transaction.edit_contents(
        id, [&](Contents& contents) { contents.indexes = std::move(object->contents.indexes); });
  }
  fit_indexes(transaction, id);
}

bool is_shared(const Object& object, const IndexKey& key) {
  const RowIndex* index = find_index(object, key);
  return index != nullptr && index->is_shared;
}

void share_index(Transaction& transaction, const SharedIndex& index) {
  const ObjectPtr object = transaction.get(index.object);
  if (is_shared(*object, index.key) || object->is_on_shards()) return;
  transaction.prepare_to_write();
  const RowIndex* known = find_index(*object, index.key);
  RowIndex shared = known != nullptr ? *known
                                     : RowIndex{index.key, index_rows(transaction, object, index.key),
                                                object->contents.position.next_row_id};
  shared.is_shared = true;
  transaction.edit_contents(index.object, [&](Contents& contents) {
    const auto place = std::ranges::find(contents.indexes, index.key, &RowIndex::key);
    (place != contents.indexes.end() ? *place : contents.indexes.emplace_back()) = std::move(shared);
  });
}

void release_index(Transaction& transaction, const SharedIndex& index) {
  const ObjectPtr object = transaction.find(index.object);
  const auto probes_it = [&](const ObjectPtr& reader) {
    return std::ranges::binary_search(reader->definition->probed, index);
  };
  if (!object || !is_shared(*object, index.key) ||
      std::ranges::any_of(transaction.readers_of(index.object), probes_it))
    return;
  const bool stays = std::ranges::count(wanted_indexes(*object), index.key, &Wanted::key) > 0;
  transaction.edit_contents(index.object, [&](Contents& contents) {
    const auto own = std::ranges::find(contents.indexes, index.key, &RowIndex::key);
    own->is_shared = false;
    if (!stays) contents.indexes.erase(own);
  });
}

void change_key(Transaction& transaction, ObjectId object, std::vector<std::size_t> key) {
  if (transaction.get(object)->definition->primary_key == key) return;
  transaction.edit_definition(object,
                              [&](Definition& definition) { definition.primary_key = std::move(key); });
  transaction.invalidate_readers(object);
  // One that was there has not been checked.
  const IndexKey checked = row_key(*transaction.get(object));
  transaction.edit_contents(object, [&](Contents& contents) {
    std::erase_if(contents.indexes, [&](const RowIndex& index) { return index.key == checked; });
  });
  fit_indexes(transaction, object);
}

void follow_definition(Transaction& transaction, const Object& before) {
  const ObjectPtr object = transaction.get(before.id);
  const std::vector<Wanted> checked = wanted_indexes(before);
  for (const Wanted& wanted : wanted_indexes(*object)) {
    const auto old = std::ranges::find(checked, wanted.key, &Wanted::key);
    const RowIndex* known = find_index(*object, wanted.key);
    if (wanted.is_unique && known != nullptr && (old == checked.end() || !old->is_unique))
      check_keys(transaction, *object, {wanted.key, known->entries});
  }
  fit_indexes(transaction, before.id);
}

void declare_index(Transaction& transaction, ObjectId object, const DeclaredIndex& index) {
  const ObjectPtr before = transaction.get(object);
  const IndexKey key = key_of(*before, index);
  if (const RowIndex* known = index.is_unique ? find_index(*before, key) : nullptr)
    check_keys(transaction, *before, {key, known->entries});
  transaction.edit_definition(object, [&](Definition& definition) { definition.indexes.push_back(index); });
  fit_indexes(transaction, object);
}

}  // namespace deltaic::store
