// The stored results of the user's functions, which views and chains have in common.
//
// A *call* is known by a digest of the values of its arguments, and a function by its *likeness*. Whoever
// needs a result holds it: a view in `Progress::results`, and a chain in a table with the call as its key and
// the likeness as its comment. Before a function runs, the other holders are asked.
//
// An entry of a view's is a digest of the likeness and the call, 16 bytes; a byte that says whether the
// function has read files; and the value. Its weight is the number of rows that need it, so it goes with the
// last.
#pragma once

#include "index/cursor.hpp"
#include "store/catalog/transaction.hpp"
#include "zset/batch.hpp"

namespace deltaic::operators {

using Call = duckdb::uhugeint_t;

/// What the row encoding does not tell of arguments, such as the names of their fields. A function sees no
/// difference between the widths of integers. A call is `deltaic_digest` of this text and the values.
std::string shape_of_arguments(const Types& types);
/// For a function that gives one value of this type for each call.
std::string likeness_of(const std::string& code, const duckdb::LogicalType& result);

inline constexpr std::size_t kResultKeyBytes = sizeof(Call);
std::string result_key(const std::string& likeness, Call call);
std::uint32_t hash_of_result(std::string_view entry);

/// The results that all views hold.
Index results_of_views(const store::Transaction& transaction);
/// The encoded value that they have for a call, unless a file went into it: a chain would have to watch that.
std::optional<std::string_view> find_result_for_chain(Cursor& of_views, const std::string& likeness,
                                                      Call call);

/// The tables in which chains hold results with this likeness.
std::vector<store::ObjectPtr> results_of_chains(const store::Transaction& transaction,
                                                const std::string& likeness);
/// Gives the encoded value of each call that one of those has made with success, with the call's number.
void find_results_of_chains(const std::vector<store::ObjectPtr>& tables, std::span<const Call> calls,
                            const std::function<void(std::size_t, std::string_view)>& visit);

}  // namespace deltaic::operators
