#include "frames/chains/renamed_results.hpp"

#include <ranges>

#include "sql/definitions.hpp"

namespace deltaic::frames::chains {
namespace {

/// The saved dataset reads the old table until the save ends.
void copy_table(ChainRun& run, store::Transaction& transaction, const store::Object& table,
                const store::Name& name) {
  store::Definition copy = *table.definition;
  copy.name = name;
  transaction.create(std::move(copy));
  sql::run(run.connection().session().user(),
           "INSERT INTO " + sql::qualified(name) + " FROM " + sql::qualified(table.definition->name));
}

std::string column_of_stem(const std::string& stem) {
  return stem.substr(0, stem.rfind(':', stem.size() - 2));
}

}  // namespace

void take_over_results(ChainRun& run, const std::string& stem, const std::string& likeness) {
  const Workspace& workspace = run.workspace;
  run.connection().run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    if (!workspace.find_all(transaction, stem).empty() || transaction.find(workspace.name("opened:" + stem)))
      return;
    const std::vector<store::ObjectPtr> all = workspace.find_all(transaction, "");
    for (const store::ObjectPtr& table : all | std::views::reverse) {
      const auto& comments = table->definition->comments;
      if (!comments.contains("") || comments.at("") != likeness) continue;
      const std::string own = table->definition->name.name.substr(workspace.name("").name.size());
      const std::string old_stem = own.substr(0, own.rfind(':') + 1);
      // Under one label, two columns can have functions that differ only in what they hold.
      const std::string column = column_of_stem(old_stem);
      const auto is_its_stage = [&](const Stage& stage) { return stage.results == table->id; };
      if ((column != column_of_stem(stem) && run.function_columns.contains(column)) ||
          std::ranges::any_of(run.stages, is_its_stage))
        continue;
      copy_table(run, transaction, *table, workspace.name(stem + "1"));
      if (const store::ObjectPtr files = transaction.find(workspace.name("opened:" + old_stem)))
        copy_table(run, transaction, *files, workspace.name("opened:" + stem));
      return;
    }
  });
}

}  // namespace deltaic::frames::chains
