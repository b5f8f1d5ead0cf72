// A Z-set for those who know only rows.
#pragma once

#include "zset/batch.hpp"

namespace deltaic {

/// The batch's columns, which it refers to, and then its weights.
std::unique_ptr<duckdb::DataChunk> with_weights(const Batch& batch);

/// Gives each row as many times as its weight has this sign.
void for_each_copy(const Batch& batch, Weight sign, const std::function<void(duckdb::DataChunk&)>& consume);

}  // namespace deltaic
