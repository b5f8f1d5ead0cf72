#include "sql/side_tables.hpp"

#include <array>

namespace deltaic::sql {

std::string side_table_prefix(SideTable table) {
  constexpr std::array kPrefixes{"rejects of ", "superseded rows of ", "deleted keys of "};
  return kPrefixes.at(static_cast<std::size_t>(table));
}

store::Name side_table_name(SideTable table, store::ObjectId owner) {
  return {"", side_table_prefix(table) + std::to_string(owner)};
}

void drop_side_tables(store::Transaction& transaction, store::ObjectId owner) {
  for (const SideTable table : {SideTable::kRejects, SideTable::kSupersededRows, SideTable::kDeletedKeys}) {
    if (const store::ObjectPtr found = transaction.find(side_table_name(table, owner)))
      transaction.drop(found->id);
  }
}

}  // namespace deltaic::sql
