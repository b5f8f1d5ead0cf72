#pragma once

#include <cstdint>
#include <functional>

#include <duckdb.hpp>

#include "base/parallel.hpp"

namespace deltaic {

/// How many copies of a row come (positive) or go (negative).
using Weight = std::int64_t;
using Types = duckdb::vector<duckdb::LogicalType>;

/// The most rows in one batch.
inline constexpr std::size_t kBatchRows = STANDARD_VECTOR_SIZE;

/// A piece of a Z-set: rows as columns, with a weight each. It is lent for one call; its memory, strings
/// too, may be reused afterwards. `rows.size()` is right even when there are no columns.
struct Batch {
  duckdb::DataChunk& rows;
  const Weight* weights;

  std::size_t size() const { return rows.size(); }
};

/// Receives a Z-set in batches, none of them empty. Several workers may call at once, each with its number.
using Consumer = std::function<void(Worker, const Batch&)>;

/// Passes on the rows of a batch for whose numbers `wanted` is true, if there are any.
void send_rows_if(Worker worker, const Batch& batch, const std::function<bool(std::size_t)>& wanted,
                  const Consumer& out);

/// `kBatchRows` weights of +1, or of -1.
const Weight* insert_weights();
const Weight* delete_weights();

}  // namespace deltaic
