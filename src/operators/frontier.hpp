// Evaluates a `plan::Frontier`.
#pragma once

#include <span>

#include "operators/operator.hpp"
#include "plan/node.hpp"

namespace deltaic::operators {

/// For each of up to a batch of event times of one stream: the earliest value that a row at that time or
/// later can reach. That is the greatest of all times if the stream plays no part, and `kNoTime` for
/// `kNoTime`.
std::vector<store::Time> earliest_reached(duckdb::ClientContext& context, const plan::Frontier& frontier,
                                          store::ObjectId stream, std::span<const store::Time> times);

/// The value below which no row can change any more, given each stream's watermark.
store::Time final_below(duckdb::ClientContext& context, const plan::Frontier& frontier,
                        const Watermarks& watermarks);

}  // namespace deltaic::operators
