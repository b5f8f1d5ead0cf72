#pragma once

#include "plan/node.hpp"
#include "zset/batch.hpp"

namespace deltaic::operators {

/// Picks columns without copying them.
class Projection {
 public:
  Projection(const plan::Columns& from, const plan::Columns& wanted);

  /// Gives `out` the wanted columns of `first` and `second` side by side, which together hold `from`.
  /// `selection` picks `count` rows of `first`; `second` and `weights` already have only those.
  void send(Worker worker, const duckdb::DataChunk& first, const duckdb::SelectionVector* selection,
            std::size_t count, const duckdb::DataChunk* second, const Weight* weights,
            const Consumer& out) const;

  /// A consumer that passes the wanted columns on. It refers to both this object and `out`.
  Consumer before(const Consumer& out) const;

 private:
  std::vector<std::size_t> positions_;
  bool keeps_all_;
};

}  // namespace deltaic::operators
