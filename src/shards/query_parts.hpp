// The part of a plain query that the shards run, as an operator of DuckDB's plan at the head. It runs as a
// first build of which nothing is stored.
#pragma once

#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/logical_operator.hpp>

namespace deltaic::shards {

using Owner = duckdb::unique_ptr<duckdb::LogicalOperator>;

/// Replaces `part`, which is in the plan `root`. With a `sole` shard it asks no other. `input` is null, or
/// lies within the part and gives rows that only the head can read, such as a file's. DuckDB gathers those
/// first, and they go where the part needs them.
void hand_to_shards(duckdb::Binder& binder, Owner& root, Owner& part, Owner* input,
                    std::optional<std::size_t> sole);

void register_query_parts(duckdb::DatabaseInstance& duckdb);

}  // namespace deltaic::shards
