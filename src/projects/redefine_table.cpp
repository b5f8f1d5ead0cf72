#include "projects/redefine_table.hpp"

#include "database/script.hpp"
#include "deltaic/text.hpp"
#include "sql/alter.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/row_index.hpp"
#include "store/rows/shards.hpp"

namespace deltaic::projects {
namespace {

store::Definition definition_by(database::Connection& connection, const store::Object& table,
                                const std::string& statement) {
  auto& transaction = connection.session().transaction();
  const auto savepoint = transaction.savepoint();
  transaction.drop(table.id);
  database::run_script(connection, statement, {});
  auto wanted = *transaction.find(table.definition->name)->definition;
  transaction.roll_back_to(savepoint);
  return wanted;
}

/// Empty if it can be done.
std::string obstacle(const store::Object& table, const store::Definition& wanted) {
  const store::Definition& stored = *table.definition;
  if (stored.primary_key != wanted.primary_key) return "its key would change";
  if (stored.is_split != wanted.is_split ||
      (stored.is_split && store::shard_key_of(table) != wanted.shard_key))
    return "its shard_key would change";
  if (stored.checks != wanted.checks) return "its CHECK constraints would change";
  for (const store::DeclaredIndex& index : stored.indexes) {
    if (index.name.empty() && std::ranges::count(wanted.indexes, index) == 0)
      return "it would lose a UNIQUE constraint";
  }
  for (std::size_t i = 0; i < wanted.columns.size(); ++i) {
    if (wanted.columns[i].generated_sql != (i < stored.columns.size() ? stored.columns[i].generated_sql : ""))
      return "the way in which " + wanted.columns[i].name + " is generated would change";
  }
  for (std::size_t i = 0; i < stored.columns.size(); ++i) {
    const auto& column = stored.columns[i];
    if (wanted.find_column(column.name) != i) return "its column " + column.name + " would move or go";
    const auto& type = wanted.columns[i].type;
    if (type != column.type && !store::widens(column.type, type)) {
      return "its column " + column.name + " is " + column.type.ToString() + ", which " + type.ToString() +
             " may not hold";
    }
  }
  return {};
}

/// What to put after `ALTER TABLE`. `stored` is null for a new column.
std::vector<std::string> alterations(const store::Column* stored, const store::Column& wanted) {
  std::vector<std::string> actions;
  const auto name = sql_identifier(wanted.name);
  const auto alter = "ALTER " + name;
  const auto default_clause = wanted.default_sql.empty() ? "" : " DEFAULT " + wanted.default_sql;
  if (stored == nullptr) {
    actions.push_back("ADD COLUMN " + name + " " + wanted.type.ToString() + default_clause);
  } else if (stored->type != wanted.type) {
    actions.push_back(alter + " TYPE " + wanted.type.ToString());
  }
  if (stored != nullptr && stored->default_sql != wanted.default_sql) {
    actions.push_back(alter + (default_clause.empty() ? " DROP DEFAULT" : " SET" + default_clause));
  }
  if (wanted.not_null != (stored != nullptr && stored->not_null)) {
    actions.push_back(alter + (wanted.not_null ? " SET NOT NULL" : " DROP NOT NULL"));
  }
  return actions;
}

}  // namespace

void redefine_table(database::Connection& connection, const store::Object& table, const std::string& body,
                    bool may_replace) {
  const auto& stored = *table.definition;
  const auto wanted = definition_by(connection, table, "CREATE " + body);
  if (const auto cause = obstacle(table, wanted); !cause.empty()) {
    if (may_replace)
      return static_cast<void>(database::run_script(connection, "CREATE OR REPLACE " + body, {}));
    throw ConflictError("cannot change the table " + table.name() + " and keep its rows: " + cause +
                        "; drop it first, or choose another name");
  }
  const auto alter_table = "ALTER TABLE " + stored.name.to_sql() + " ";
  for (std::size_t i = 0; i < wanted.columns.size(); ++i) {
    for (const auto& action :
         alterations(i < stored.columns.size() ? &stored.columns[i] : nullptr, wanted.columns[i])) {
      database::run_script(connection, alter_table + action, {});
    }
  }
  store::Transaction& transaction = connection.session().transaction();
  for (const store::DeclaredIndex& index : wanted.indexes) {
    if (std::ranges::count(stored.indexes, index) == 0) store::declare_index(transaction, table.id, index);
  }
  // A store without shards only notes the key, for a restore with some.
  transaction.edit_definition(table.id, [&, own = transaction.get(table.id)](store::Definition& definition) {
    definition.shard_key = own->column_ids(wanted.shard_key);
  });
  sql::replace_options(transaction, *transaction.get(table.id), wanted.kind);
}

}  // namespace deltaic::projects
