#include "projects/stored_inputs.hpp"

#include "projects/relations.hpp"

namespace deltaic::projects {

std::vector<store::ObjectId> StoredInputs::of(const Mentions& mentions, const std::string& first_schema) {
  const store::Transaction& transaction = connection_.session().transaction();
  std::vector<store::ObjectId> inputs;
  if (mentions.may_read_any) {
    for (const auto& [id, object] : transaction.objects()) {
      if (store::has_rows(object->category()) && !connection_.left_out().contains(id)) inputs.push_back(id);
    }
  }
  const auto exists = [&](const store::Name& name) { return transaction.find(name) != nullptr; };
  for (const store::Name& relation : mentions.relations) {
    for (const std::string& schema : {first_schema, std::string(store::kDefaultSchema)}) {
      if (const auto input = transaction.find(with_schema(relation, schema, exists)))
        inputs.push_back(input->id);
    }
  }
  for (const auto& [category, name] : mentions.others) {
    if (const auto input = transaction.find(name, category)) inputs.push_back(input->id);
  }
  return inputs;
}

std::vector<store::ObjectId> StoredInputs::of(const Task& task) {
  const bool is_plain_view = task.creation && task.creation->category == store::Category::kSqlView;
  return of(task.mentions, is_plain_view ? task.creation->name.schema : store::kDefaultSchema);
}

std::vector<store::ObjectId> StoredInputs::of(const store::Object& object) {
  const store::Definition& definition = *object.definition;
  if (!object.kind().is<store::SqlView>() && !object.kind().is<store::Macro>())
    return definition.dependencies;
  if (!parsed_.contains(definition.sql))
    parsed_[definition.sql] = mentions_in(connection_.session().user(), definition.sql);
  return of(parsed_[definition.sql], definition.name.schema);
}

std::set<store::ObjectId> StoredInputs::upstream_of(std::vector<store::ObjectId> objects) {
  std::set<store::ObjectId> seen;
  while (!objects.empty()) {
    const store::ObjectPtr object = connection_.session().transaction().find(objects.back());
    objects.pop_back();
    if (object && seen.insert(object->id).second) std::ranges::copy(of(*object), std::back_inserter(objects));
  }
  return seen;
}

}  // namespace deltaic::projects
