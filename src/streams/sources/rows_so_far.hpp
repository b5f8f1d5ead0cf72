#pragma once

#include <functional>
#include "connectors/formats/decoder.hpp"
#include "index/sorter.hpp"
#include "store/catalog/object.hpp"
#include "zset/encoding.hpp"

namespace deltaic::streams {

/// The latest row of each key in the earlier rounds of a mirror's read, which change events build on. Its
/// stored rows will not do, since they are from its last read. It spills.
class RowsSoFar {
 public:
  RowsSoFar(const store::Definition& source, BlobSpace& blobs);

  const Types& types() const { return types_; }
  /// Takes the blocks of a round in their order. They show after `end_round`.
  void add(const connectors::Decoded& decoded);
  void end_round();
  /// Gives the rows that have these encoded keys.
  void read(std::span<const std::string_view> keys,
            const std::function<void(duckdb::DataChunk&)>& consume) const;

 private:
  Types types_;
  BlobSpace& blobs_;
  RowEncoder keys_;
  RowEncoder rows_;
  /// An entry is the key, a number that falls with each row, and the row unless it is deleted.
  Sorter added_;
  Index entries_;
  std::uint64_t count_ = 0;
};

}  // namespace deltaic::streams
