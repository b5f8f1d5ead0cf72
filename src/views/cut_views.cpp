#include "views/cut_views.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::views {

Shards& shards_of(const store::Transaction& transaction) {
  return dynamic_cast<Shards&>(*transaction.storage().shards);
}

plan::Choices choices_to_stay(const store::Transaction& transaction, const store::Object& view) {
  const auto is_lasting = [](const store::ObjectPtr& reader) { return reader->kind().is_append_only(); };
  const store::Definition& definition = *view.definition;
  if (!transaction.member().is_head() || (definition.indexes.empty() && definition.primary_key.empty() &&
                                          std::ranges::none_of(transaction.readers_of(view.id), is_lasting)))
    return {};
  return definition.is_split ? plan::Choices{.ends_by_key = std::vector<std::size_t>()}
                             : plan::Choices{.ends_at_head = true};
}

std::optional<ViewNotes> notes_with_its_key(const store::Object& view, const ViewProgram& program,
                                            const std::vector<store::Column>& columns) {
  const store::Definition& definition = *view.definition;
  if (!definition.is_split || !program.cut || !program.cut->ends_on_shards ||
      std::ranges::none_of(definition.indexes, &store::DeclaredIndex::is_unique))
    return std::nullopt;
  const store::Definition next{.columns = columns};
  std::vector<std::size_t> key;
  for (const std::size_t column : store::shard_key_of(view)) {
    const auto place = next.find_column(definition.columns[column].name);
    if (!place) return std::nullopt;
    key.push_back(*place);
  }
  if (key == program.cut->key) return std::nullopt;
  ViewNotes notes = program.notes;
  notes.choices.ends_by_key = key;
  return notes;
}

bool would_move_its_rows(const store::Transaction& transaction, const store::Object& view,
                         const ViewProgram& program) {
  if (!program.cut) return false;
  if (program.cut->ends_on_shards == view.definition->is_split)
    return notes_with_its_key(view, program, view.definition->columns).has_value();
  const plan::Choices wanted = choices_to_stay(transaction, view);
  return wanted.ends_at_head || wanted.ends_by_key;
}

void place_rows(store::Transaction& transaction, store::ObjectId view, const ViewProgram& program) {
  const store::ObjectPtr before = transaction.get(view);
  const bool is_split = program.cut && program.cut->ends_on_shards;
  if (is_split != before->definition->is_split && before->contents.position != store::Position{}) {
    for (const store::ObjectPtr& reader : transaction.readers_of(view)) {
      if (!reader->kind().is_append_only()) continue;
      throw ConflictError("the rows of " + before->name() + " would move to the " +
                          (is_split ? "shards" : "head") + ", which the " + reader->kind().name() + " " +
                          reader->name() + " cannot follow; drop that first");
    }
    transaction.forget_rows(view);
  }
  transaction.edit_definition(view, [&](store::Definition& definition) {
    definition.is_split = is_split;
    definition.shard_key =
        is_split ? before->column_ids(program.cut.value().key) : std::vector<std::size_t>();
  });
  if (program.cut.has_value() != before->contents.shares.empty()) return;
  const std::size_t shares = program.cut ? transaction.member().shards : 0;
  transaction.edit_contents(view, [&](store::Contents& contents) { contents.shares.resize(shares); });
}

}  // namespace deltaic::views
