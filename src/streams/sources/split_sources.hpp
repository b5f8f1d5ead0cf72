#pragma once

#include "connectors/contract/input.hpp"
#include "streams/host/host.hpp"
#include "streams/sources/source_state.hpp"
#include "views/cut_views.hpp"

namespace deltaic::streams {

/// What the head does for a source with a shard key.
class Shards : public views::Shards {
 public:
  struct Read {
    std::uint64_t records = 0;
    std::uint64_t rows_ahead = 0;
    /// Those that gave a row.
    std::set<std::size_t> partitions;
  };
  /// Has the shards read one deal of an input that has looked, and take the rows of the replaced files away.
  /// Brings the input, and the spellings and latest times of `state`, up to that.
  virtual Read read_source(Host& host, store::Transaction& transaction, store::ObjectId source,
                           connectors::Input& input, const store::FileSet& replaced, SourceState& state) = 0;
};

inline Shards& shards_of(const store::Transaction& transaction) {
  return dynamic_cast<Shards&>(views::shards_of(transaction));
}

}  // namespace deltaic::streams
