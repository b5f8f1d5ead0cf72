#pragma once

#include "connectors/contract/schema.hpp"
#include "store/catalog/origin.hpp"
#include "store/catalog/transaction.hpp"

namespace deltaic::streams {

/// What a source keeps in `Progress::bookmark`, and so commits with its rows.
struct SourceState {
  /// That of its input.
  std::string bookmark;
  bool has_been_read = false;
  connectors::Spellings spellings;
  /// The latest event time in each partition.
  std::vector<store::Time> latest;
  /// What was still unread then, for those who watch the store.
  std::uint64_t lag_bytes = 0;
  std::uint64_t lag_messages = 0;
  /// Of a mirror of files: the options and columns that it read them with. Release 0.1 noted none, and its
  /// bookmark is of no use.
  std::string mirrored_with;
  /// The files of change events that have a truncate.
  std::vector<store::Origin> truncating_files;
  /// Of a database's table: as in `connectors::FollowedTable`.
  std::string table_mark;

  static SourceState of(const store::Object& source);
  std::string encode() const;
  /// Does not write if nothing has changed.
  void save(store::Transaction& transaction, store::ObjectId source) const;
};

connectors::Schema schema_of(const store::Definition& source, const connectors::Spellings& spellings);

}  // namespace deltaic::streams
