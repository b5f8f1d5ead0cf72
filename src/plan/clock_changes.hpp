#pragma once

#include <string>
#include <vector>

#include "plan/builder.hpp"

namespace deltaic::plan {

/// How a time zone has moved its clocks since 1900, beyond what daylight saving does.
struct ClockChanges {
  /// At `time` the clocks went back `by` so much, over the start of an hour.
  struct Setback {
    store::Time time = 0;
    store::Time by = 0;
  };

  std::vector<Setback> setbacks;
  /// The largest change in either direction.
  store::Time largest = 0;
};

/// Asks DuckDB, once for each zone in a process.
const ClockChanges& clock_changes(const Builder& build, const std::string& zone);

}  // namespace deltaic::plan
