// One run of a chain: its steps become relations in turn, and those that read or call something do so then.
#pragma once

#include "frames/chains/relation.hpp"
#include "frames/chains/workspace.hpp"

namespace deltaic::frames::chains {

/// A function that has run.
struct Stage {
  store::ObjectId results = 0;
  /// Finds what it has to run on. Its cursor is behind the new results.
  std::string due_query;
  store::Name due_view;
  /// A query for the `reason`, `position` and `record` of each failure.
  std::string failures;
  /// Its column, if no result has given that a type.
  std::string untyped_column;
};

/// The records that a source has deleted, and that the chain keeps.
struct DeletedRecords {
  /// Those that identify a record.
  Texts fields;
  /// A query for the digest of the fields of each.
  std::string digests;
};

struct ChainRun {
  database::Connection& connection() const { return workspace.connection(); }

  Workspace& workspace;
  const RunOptions& options;
  /// False for a mere query, which a store that is open for reading can run.
  bool stores = true;
  /// The columns that the chain's functions make.
  duckdb::case_insensitive_set_t function_columns;
  /// The store's version at the last save, if there was one.
  std::optional<store::Version> last_saved;
  /// How the sources were read, with `delta_on` filled in.
  std::vector<ReadOptions> sources;
  bool is_saved = false;
  std::vector<DeletedRecords> deleted;
  /// The tables of kept records whose folder is now read with another pattern.
  std::set<store::ObjectId> handed_on;
  /// Where its folders have been, if the dataset was last saved before they moved.
  Texts former_folders;
  std::vector<Stage> stages;
};

}  // namespace deltaic::frames::chains
