#pragma once

#include <mutex>

#include "index/key_numbers.hpp"
#include "store/rows/table_writer.hpp"
#include "zset/encoding.hpp"

namespace deltaic::store {

/// A change by value to an object of few rows, as most aggregates are. Going through all of its rows costs
/// less than keeping an index, and rows move as bytes, with no sort and no decoding.
class SmallChange {
 public:
  /// Whether the object's rows are few, inline, under no constraint, and probed by no view.
  static bool suits(const Object& object);

  /// Takes one batch of rows in their exact encoding. Returns false, and takes none, if the change would no
  /// longer be small. Workers may call at once.
  bool add(const RowEncoder& rows, const Batch& batch);
  /// Nothing, with nothing changed, if the object would outgrow one inline piece, or lacks a retracted row.
  std::optional<WriteCounts> apply(Transaction& transaction, const Object& object) const;
  /// For when it cannot be applied.
  void for_each(const std::function<void(std::string_view row, Weight)>& visit) const;

 private:
  std::mutex mutex_;
  KeyNumbers rows_;
  std::vector<Weight> weights_;
};

}  // namespace deltaic::store
