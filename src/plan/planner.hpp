#pragma once

#include "plan/bind.hpp"
#include "plan/join_order.hpp"

namespace deltaic::plan {

/// What a plan takes from the rows that the tables hold.
struct Choices {
  JoinOrder join_order;
  /// As `Guesses` keeps them.
  std::vector<double> guesses;
  /// In a store with shards: the result is wanted at the head, wherever it could be.
  bool ends_at_head = false;
  /// Or it is wanted on the shards, as a `Cut::key` says. If that is empty, any key will do.
  std::optional<std::vector<std::size_t>> ends_by_key;
};

/// Makes our plan of a bound query, which it takes apart. The same query and `choices` give the same plan,
/// whatever the tables hold; what `choices` lacks is taken from `statistics` and added to it.
/// For a continuous table it throws `NotContinuous` unless the query can be one.
Plan make_plan(duckdb::ClientContext& context, BoundQuery& query, const store::Transaction& transaction,
               const store::Kind& kind, Choices& choices, Statistics& statistics);

/// The tables and views whose changes the plan reads, in the order of their ids.
std::vector<store::ObjectId> inputs_of(const Plan& plan);

/// The columns that it reads of those, each as its object and its id.
std::set<std::pair<store::ObjectId, std::size_t>> columns_read(const Plan& plan,
                                                               const store::Transaction& transaction);

/// The inputs whose watermarks it follows too.
std::set<store::ObjectId> watermarks_followed(const Plan& plan);

/// The parts that are computed again from whole inputs.
std::vector<const Recompute*> recomputed_parts(const Plan& plan);

/// Has the plan take each row of `input` once, and makes the joins above it look-ups. The operators keep
/// their indexes where they were. False, with nothing changed, unless the input is read once and row by row.
bool make_look_ups(Plan& plan, store::ObjectId input);

}  // namespace deltaic::plan
