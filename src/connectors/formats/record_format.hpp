#pragma once

#include "connectors/formats/row_target.hpp"

namespace deltaic::connectors {

/// Reads the records of a block whose input knows their form. Several threads may use one at once.
class RecordFormat {
 public:
  virtual ~RecordFormat() = default;

  /// Throws `BadRecord`, perhaps after some of the record was shown.
  virtual void walk(std::string_view record, RowTarget& rows) const = 0;
};

}  // namespace deltaic::connectors
