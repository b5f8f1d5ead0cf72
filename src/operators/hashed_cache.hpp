#pragma once

#include "operators/hashed_rows.hpp"

namespace deltaic::operators {

/// The hash table of a stored input, kept for as long as its table stays the same. It is made once the probes
/// of the shared index have cost as much as making it would.
class HashedCache {
 public:
  /// Returns null if the rows take more than so many bytes.
  using Make = std::function<std::shared_ptr<const HashedRows>(std::uint64_t most_bytes)>;

  /// Null if probing is better for now. This step's probes cost as much as hashing `worth` rows.
  std::shared_ptr<const HashedRows> get(const Step& step, const store::ObjectPtr& table, double worth,
                                        const Make& make);

 private:
  std::weak_ptr<const store::Object> table_;
  double spent_ = 0;
  std::shared_ptr<const HashedRows> rows_;
};

}  // namespace deltaic::operators
