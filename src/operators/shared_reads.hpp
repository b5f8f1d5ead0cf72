#pragma once

#include "operators/decoded_changes.hpp"
#include "operators/shared_probes.hpp"

namespace deltaic::operators {

/// What the views that are refreshed together read only once between them.
struct SharedReads {
  explicit SharedReads(const store::Transaction& transaction) : changes(transaction) {}

  DecodedChanges changes;
  SharedProbes probes;
};

}  // namespace deltaic::operators
