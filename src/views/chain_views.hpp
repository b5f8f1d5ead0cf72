// The views that belong to a saved chain of functions, which only that chain's run may refresh.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::views {

inline constexpr const char* kChainSchema = "_chains";

/// How the names of a dataset's objects start there. No dataset's prefix starts with another's.
std::string prefix_of(const store::Name& dataset);
bool is_under(const store::Object& object, std::string_view prefix);
/// Whether it is the view that a chain has saved.
bool is_dataset(const store::Transaction& transaction, const store::Object& object);

/// The prefixes of the datasets whose chains are running on this connection.
std::set<std::string>& running_chains(duckdb::ClientContext& context);

/// Whether a refresh must leave this view alone. Without its functions it would lose the edited records, and
/// a listing may have been updated for another dataset.
bool waits_for_save(duckdb::ClientContext& context, const store::Transaction& transaction,
                    const store::Object& view);

}  // namespace deltaic::views
