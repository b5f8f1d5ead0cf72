#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::database {

/// Sends the pieces that are not there yet or are damaged, and returns the version.
store::Version back_up_to_objects(const store::Transaction& reading, const std::string& uri);

}  // namespace deltaic::database
