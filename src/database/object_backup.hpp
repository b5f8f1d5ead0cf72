// Backups in an object store. Below their URI are
//
//   pieces/HASH                          a part of a file, named by its bytes, which backups share
//   backups/NUMBER-VERSION-STORE-COPY    a record of the last commit's sequence, and each file's pieces
//
// The second is written last, so a backup is there whole or not at all. NUMBER counts the backups, and the
// last two are the identities of the store and of any that is restored from this backup.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::database {

/// Sends the pieces that are not there yet, and returns the version.
store::Version back_up_to_objects(const store::Transaction& reading, const std::string& uri);

}  // namespace deltaic::database
