#include "zset/batch.hpp"

#include <vector>

namespace deltaic {

const Weight* insert_weights() {
  static const std::vector<Weight> weights(kBatchRows, 1);
  return weights.data();
}

const Weight* delete_weights() {
  static const std::vector<Weight> weights(kBatchRows, -1);
  return weights.data();
}

}  // namespace deltaic
