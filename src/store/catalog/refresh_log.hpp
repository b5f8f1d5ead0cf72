#pragma once

#include "store/catalog/catalog.hpp"

namespace deltaic::store {

/// The refreshes that a store remembers, by object.
class RefreshLog {
 public:
  /// Null for a store that does not exist yet.
  explicit RefreshLog(Catalog* catalog) {
    for (RefreshEntry& entry : catalog != nullptr ? catalog->refreshes() : std::vector<RefreshEntry>())
      by_name_[entry.name].push_back(std::move(entry));
  }

  /// Oldest first, and without those of an earlier object that had its name.
  std::vector<RefreshEntry> of(const Object& object) const {
    const auto named = by_name_.find(object.name());
    if (named == by_name_.end()) return {};
    std::vector<RefreshEntry> own = named->second;
    // A failed run makes no version.
    if (!object.kind().is<FailedRun>())
      std::erase_if(own, [&](const RefreshEntry& entry) { return entry.version < object.created; });
    return own;
  }

 private:
  std::map<std::string, std::vector<RefreshEntry>> by_name_;
};

}  // namespace deltaic::store
