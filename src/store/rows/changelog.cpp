#include "store/rows/changelog.hpp"

#include <duckdb/common/vector/flat_vector.hpp>

#include "base/check.hpp"
#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::store {
namespace {

std::uint64_t committed_end(const Contents& contents) {
  return contents.uncommitted.empty() ? contents.position.changed_rows : contents.uncommitted.begin()->first;
}

void add_uncommitted(const Transaction& transaction, const Contents& contents, std::uint64_t from,
                     std::vector<Change>& changes) {
  for (auto change = contents.uncommitted.lower_bound(from); change != contents.uncommitted.end(); ++change)
    changes.emplace_back(*change->second).version = transaction.base().version + 1;
}

/// Labels rows with versions, and sorts them by those.
class VersionSorter {
 public:
  VersionSorter(const Transaction& transaction, const Object& object, const std::vector<Change>& changes)
      : changes_(changes),
        types_(object.definition->types()),
        sorter_(transaction.blobs(), with_version(types_)) {}

  /// Without a version, each row gets that of its insert, and its id is the last column.
  void add(Worker worker, const Batch& batch, std::optional<Version> version) {
    duckdb::DataChunk labelled;
    labelled.data.emplace_back(duckdb::LogicalType::BIGINT);
    batch.rows.data.back().Flatten();
    const auto* ids = version ? nullptr : duckdb::FlatVector::GetData<RowId>(batch.rows.data.back());
    auto* versions = duckdb::FlatVector::GetDataMutable<std::int64_t>(labelled.data[0]);
    std::vector<std::uint32_t> places(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const Version own = version ? *version : inserted_in(ids[i]);
      versions[i] = static_cast<std::int64_t>(own);
      places[i] = static_cast<std::uint32_t>(std::min<Version>(own - changes_.front().version, UINT32_MAX));
    }
    for (std::size_t i = 0; i < types_.size(); ++i)
      labelled.data.push_back(duckdb::Vector::Ref(batch.rows.data[i]));
    labelled.SetChildCardinality(batch.size());
    sorter_.add(worker, {labelled, batch.weights}, places.data());
  }

  SortedRows finish() { return sorter_.finish(); }

 private:
  static Types with_version(Types types) {
    types.insert(types.begin(), duckdb::LogicalType::BIGINT);
    return types;
  }

  Version inserted_in(RowId id) const {
    return std::ranges::upper_bound(changes_, id, {},
                                    [](const Change& change) { return change.end.next_row_id; })
        ->version;
  }

  const std::vector<Change>& changes_;
  Types types_;
  RowSorter sorter_;
};

}  // namespace

std::vector<Change> changes_since(const Transaction& transaction, const Object& object,
                                  const Position& since) {
  return changes_between(transaction, object, since, object.contents.position);
}

std::vector<Change> changes_between(const Transaction& transaction, const Object& object,
                                    const Position& from, const Position& to) {
  std::vector<Change> changes;
  if (const std::uint64_t end = std::min(committed_end(object.contents), to.changed_rows);
      from.changed_rows < end) {
    transaction.storage().journal().visit_changes(object.id, from.changed_rows, end,
                                                  [&](const Change& change) {
                                                    changes.push_back(change);
                                                    return true;
                                                  });
  }
  add_uncommitted(transaction, object.contents, from.changed_rows, changes);
  std::erase_if(changes, [&](const Change& change) { return change.end.changed_rows > to.changed_rows; });
  return changes;
}

std::vector<Change> changes_after(const Transaction& transaction, const Object& object, Version version) {
  const Contents& contents = object.contents;
  if (!has_history_after(object, version)) {
    throw QueryError("the history of " + object.name() + " reaches back only to version " +
                     std::to_string(contents.history_start_version) + ", and not to " +
                     std::to_string(version));
  }
  std::vector<Change> changes;
  const auto collect = [&](const Change& change) {
    if (change.version > version) changes.push_back(change);
    return change.version > version;
  };
  if (const std::uint64_t start = contents.history_start.changed_rows; start < committed_end(contents)) {
    transaction.storage().journal().visit_changes_backwards(object.id, start, committed_end(contents),
                                                            collect);
  }
  std::ranges::reverse(changes);
  if (version <= transaction.base().version) add_uncommitted(transaction, contents, 0, changes);
  return changes;
}

void check_version_exists(const Transaction& transaction, Version version) {
  if (const Version newest = transaction.base().version; version > newest) {
    throw QueryError("there is no version " + std::to_string(version) + "; the newest is " +
                     std::to_string(newest));
  }
}

void add_rows_at(Scan& scan, const Transaction& transaction, const Object& object, Version version) {
  check_version_exists(transaction, version);
  if (version < object.created) {
    throw QueryError(object.name() + " did not exist at version " + std::to_string(version) +
                     "; it was created at version " + std::to_string(object.created));
  }
  const std::vector<Change> later = changes_after(transaction, object, version);
  const RowIdRange ids{.end = (later.empty() ? object.contents.position : later.front().start).next_row_id};
  scan.add_current_rows(ids);
  for (const Change& change : later) scan.add_deleted_rows(change, ids, 1);
}

void add_rows_at(Scan& scan, const Transaction& transaction, const Object& object, const Position& position,
                 RowIdRange ids) {
  ids.end = std::min(ids.end, position.next_row_id);
  scan.add_current_rows(ids);
  if (!object.has_deletes_since(position) || object.has_only_grown_since(position)) return;
  for (const Change& change : changes_since(transaction, object, position))
    scan.add_deleted_rows(change, ids, 1);
}

void add_changes(Scan& scan, const Transaction& transaction, const Object& object, const Position& from,
                 const Position& to) {
  if (from != Position{} && object.has_deletes_since(from) && !object.has_only_grown_since(from)) {
    for (const Change& change : changes_since(transaction, object, from)) {
      if (change.end.changed_rows <= to.changed_rows)
        scan.add_deleted_rows(change, {.end = from.next_row_id}, -1);
    }
  }
  add_rows_at(scan, transaction, object, to, {.first = from.next_row_id});
}

void add_changes_since(Scan& scan, const Transaction& transaction, const Position& since) {
  const Object& object = scan.object();
  check(object.has_history_since(since), "changes were read from before the start of a changelog");
  if (object.has_deletes_since(since)) {
    for (const Change& change : changes_since(transaction, object, since))
      scan.add_deleted_rows(change, {.end = since.next_row_id}, -1);
  }
  scan.add_current_rows({.first = since.next_row_id});
}

void add_rows_ever(Scan& scan, const Transaction& transaction, const Object& object) {
  add_rows_at(scan, transaction, object, object.contents.position);
  const Position& start = object.contents.history_start;
  if (!object.has_deletes_since(start)) return;
  for (const Change& change : changes_since(transaction, object, start)) scan.add_deleted_rows(change, {}, 1);
}

SortedRows changes_by_version(const Transaction& transaction, const Object& object, Version since) {
  const std::vector<Change> changes = changes_after(transaction, object, since);
  VersionSorter sorter(transaction, object, changes);
  if (changes.empty()) return sorter.finish();
  std::vector<std::size_t> columns = all_columns(object);
  columns.push_back(kRowIdColumn);

  const RowIdRange new_ids{.first = changes.front().start.next_row_id};
  const auto shared = std::make_shared<const Object>(object);
  Scan inserts(transaction, shared, columns);
  inserts.add_current_rows(new_ids);
  for (const Change& change : changes) {
    if (!change.has_deletes()) continue;
    inserts.add_deleted_rows(change, new_ids, 1);
    Scan deletes(transaction, shared, all_columns(object));
    deletes.add_deleted_rows(change, {}, -1);
    deletes.run([&](Worker worker, const Batch& batch) { sorter.add(worker, batch, change.version); });
  }
  inserts.run([&](Worker worker, const Batch& batch) { sorter.add(worker, batch, std::nullopt); });
  return sorter.finish();
}

}  // namespace deltaic::store
