#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::server {

/// With quotes only where they are needed, and without the default schema.
std::string name_in_sql(const store::Name& name);

/// A `CREATE` statement for a person to read. Settings that may be secret are left out, unless they only name
/// a variable.
std::string definition_text(const store::Transaction& transaction, const store::Object& object);

}  // namespace deltaic::server
