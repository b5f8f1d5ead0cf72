// An object's past. Every row that it ever had is either current or among the deleted rows of one change, and
// ids ascend with time. So the rows at any moment are those, of both sorts, whose ids had been given out by
// then, less the ones that had been deleted by then.
#pragma once

#include "store/rows/scan.hpp"
#include "store/rows/sorted_rows.hpp"

namespace deltaic::store {

/// Oldest first. Uncommitted changes are among them, with the version that they will get.
std::vector<Change> changes_since(const Transaction& transaction, const Object& object,
                                  const Position& since);

/// The same up to a later position.
std::vector<Change> changes_between(const Transaction& transaction, const Object& object,
                                    const Position& from, const Position& to);

/// Throws a `QueryError` for a version that has not been committed.
void check_version_exists(const Transaction& transaction, Version version);

/// Whether the changelog reaches back to a version.
inline bool has_history_after(const Object& object, Version version) {
  return version >= object.contents.history_start_version;
}

/// The changes of later versions, oldest first. A `QueryError` if the changelog does not reach that far.
std::vector<Change> changes_after(const Transaction& transaction, const Object& object, Version version);

/// Adds to a scan the rows that its object had at a version. A `QueryError` if they are not known.
void add_rows_at(Scan& scan, const Transaction& transaction, const Object& object, Version version);

/// The same for the rows of these ids at a position. Those that have expired since are left out.
void add_rows_at(Scan& scan, const Transaction& transaction, const Object& object, const Position& position,
                 RowIdRange ids = {});

/// Adds to a scan what turns the rows at one position into those at a later one. Equal rows are not netted.
void add_changes(Scan& scan, const Transaction& transaction, const Object& object, const Position& from,
                 const Position& to);

/// The same up to now, with the rows that have expired among the deleted ones. Those come first.
void add_changes_since(Scan& scan, const Transaction& transaction, const Position& since);

/// Adds to a scan every row that its object holds or that its history does.
void add_rows_ever(Scan& scan, const Transaction& transaction, const Object& object);

/// The changes after a version, netted within each version and in the order of versions. The columns are the
/// version, a BIGINT, and then the object's.
SortedRows changes_by_version(const Transaction& transaction, const Object& object, Version since);

}  // namespace deltaic::store
