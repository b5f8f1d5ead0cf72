// Tables that belong to another object. They are in no schema, so SQL cannot name them.
#pragma once

#include "store/catalog/transaction.hpp"

namespace deltaic::sql {

enum class SideTable : std::uint8_t {
  kRejects,
  /// Of a source of files with a key: the rows, and the deletes, that do not count at present.
  kSupersededRows,
  kDeletedKeys,
};

/// What its name starts with. Its owner's id follows.
std::string side_table_prefix(SideTable table);
store::Name side_table_name(SideTable table, store::ObjectId owner);

void drop_side_tables(store::Transaction& transaction, store::ObjectId owner);

}  // namespace deltaic::sql
