#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::projects {

/// Runs `change` as if these readers read nothing, so that they have no say in it.
inline void without_readers(store::Transaction& transaction, const std::vector<store::ObjectPtr>& readers,
                            const std::function<void()>& change) {
  for (const store::ObjectPtr& reader : readers)
    transaction.edit_definition(reader->id, [](store::Definition& edited) { edited.dependencies.clear(); });
  change();
  for (const store::ObjectPtr& reader : readers)
    transaction.edit_definition(reader->id, [&](store::Definition& edited) { edited = *reader->definition; });
}

}  // namespace deltaic::projects
