#pragma once

#include "store/catalog/object.hpp"

namespace deltaic::store {

class OriginFinder;

/// Makes an object's wanted columns, in their current types, out of what a piece of some layout has.
class Projection {
 public:
  /// `wanted` may hold `kRowIdColumn`, `kFileColumn`, and repeats.
  Projection(const Object& object, std::span<const std::size_t> wanted, const Layout& layout);

  /// The places in the layout to read, in ascending order, and whether the row id must follow them.
  const std::vector<std::size_t>& stored() const { return stored_; }
  bool needs_ids() const { return needs_ids_; }

  /// The result is lent until the next call.
  duckdb::DataChunk& apply(duckdb::DataChunk& rows);

 private:
  struct Source {
    /// Among the columns that are read.
    std::optional<std::size_t> column;
    bool is_cast = false;
    /// Set if the column is the name of the file, which follows from the id.
    std::shared_ptr<OriginFinder> origins;
    duckdb::Value backfill;
  };

  std::vector<std::size_t> stored_;
  bool needs_ids_ = false;
  std::vector<Source> sources_;
  duckdb::DataChunk out_;
};

}  // namespace deltaic::store
