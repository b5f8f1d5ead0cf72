// Which indexes an object's rows have, and how they are built. Keys, `UNIQUE`, `CREATE INDEX`, joins and
// retractions by value all use the one sort, `RowIndex`.
#pragma once

#include "store/catalog/transaction.hpp"
#include "store/rows/dead_rows.hpp"

namespace deltaic::store {

/// The places that a key's columns have now.
std::vector<std::size_t> columns_of(const Object& object, const IndexKey& key);

IndexKey key_of(const Object& object, const DeclaredIndex& index);

/// The key by which its rows are found by value: the primary or implied one, or else all of its columns.
IndexKey row_key(const Object& object);

/// Null unless it is there and has every row.
const RowIndex* find_index(const Object& object, const IndexKey& key);

/// Builds the indexes that its definition calls for, and drops the others. That of `row_key` stays if it is
/// there, and is built if it `finds_rows`. A `ConflictError` if the rows break a new one that is unique.
void fit_indexes(Transaction& transaction, ObjectId id, bool finds_rows = false);

/// Entries for the live rows.
Index index_rows(const Transaction& transaction, const ObjectPtr& object, const IndexKey& key);

/// Adds the new rows to each index, and checks those that are unique. If it `skips_repeats`, a row that is
/// identical to an earlier one with its primary key is no conflict, but dead from the start. Returns how many
/// are.
std::uint64_t index_new_rows(const Transaction& transaction, const std::shared_ptr<Object>& object,
                             bool skips_repeats = false);

/// The same for rows that did not go through a `RowWriter`.
void index_appended_rows(Transaction& transaction, ObjectId id);

/// Whether it is there, and kept for views.
bool is_shared(const Object& object, const IndexKey& key);
/// Makes it so.
void share_index(Transaction& transaction, const SharedIndex& index);
/// Undoes that, unless some view still probes it.
void release_index(Transaction& transaction, const SharedIndex& index);

/// A `ConflictError` unless the rows fit the new key.
void change_key(Transaction& transaction, ObjectId object, std::vector<std::size_t> key);

/// The same for a further index.
void declare_index(Transaction& transaction, ObjectId object, const DeclaredIndex& index);

/// The same for whatever keys and indexes an object has that it lacked before.
void follow_definition(Transaction& transaction, const Object& before);

}  // namespace deltaic::store
