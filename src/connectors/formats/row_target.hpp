#pragma once

#include "connectors/formats/value_target.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::connectors {

/// What a record becomes: usually one row, and in a change event up to two.
class RowTarget {
 public:
  virtual ~RowTarget() = default;
  /// The target has begun an object. With `deletes`, the row is there only for its key.
  virtual ValueTarget& begin_row(bool deletes) = 0;
  virtual void end_row() = 0;

  /// The types that the record's own schema gives, with `SQLNULL` for any part that it leaves open.
  virtual void declare(const std::vector<store::Column>& /*columns*/) {}
  /// Every earlier row is gone.
  virtual void truncate() {}
  /// The row that has begun has the value for this key that it had before.
  virtual void keep_value(std::string_view /*key*/) {}
  /// The row that has begun may be one half of a change of key. The two halves have the same `change`.
  virtual void link_row(std::string_view /*change*/) {}
};

}  // namespace deltaic::connectors
