// Rows leave only when the user says so. Whatever would replace, rebuild or recompute rows asks here first.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::views {

/// Why the object's rows could not be had again, by reading a source from its start or by running a view's
/// query; nothing if they can. What is not known cannot be had, so a source needs `can_read_again`, which
/// looks at its input.
std::optional<std::string> why_irreplaceable(const store::Transaction& transaction,
                                             const store::Object& object,
                                             const std::function<bool()>& can_read_again = {});

/// One of these objects whose rows are dropped once they have been read, or null. One that has dropped some
/// is preferred.
store::ObjectPtr passing_input(const store::Transaction& transaction,
                               std::span<const store::ObjectId> inputs);

/// Whether a view can be computed again from the rows that its inputs have, now and later.
bool can_be_rebuilt(const store::Transaction& transaction, const store::Object& view);

/// Ends a refusal: it names the statement that drops the object's rows on purpose.
std::string how_to_drop(const store::Object& object);

}  // namespace deltaic::views
