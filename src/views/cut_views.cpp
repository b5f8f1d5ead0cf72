#include "views/cut_views.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::views {

Shards& shards_of(const store::Transaction& transaction) {
  return dynamic_cast<Shards&>(*transaction.storage().shards);
}

plan::Choices choices_to_stay(const store::Transaction& transaction, const store::Object& view) {
  if (!transaction.member().is_head()) return {};
  const auto is_lasting = [](const store::ObjectPtr& reader) { return reader->kind().is_append_only(); };
  const bool has_index = !view.definition->indexes.empty() || !view.definition->primary_key.empty();
  if (!has_index && std::ranges::none_of(transaction.readers_of(view.id), is_lasting)) return {};
  if (!view.definition->is_split) return {.ends_at_head = true};
  return {.ends_by_key = has_index ? store::shard_key_of(view) : std::vector<std::size_t>()};
}

bool would_move_its_rows(const store::Transaction& transaction, const store::Object& view,
                         const ViewProgram& program) {
  if (!program.cut) return false;
  const plan::Cut& cut = *program.cut;
  if (cut.ends_on_shards == view.definition->is_split && cut.key == store::shard_key_of(view)) return false;
  const plan::Choices wanted = choices_to_stay(transaction, view);
  if (wanted.ends_at_head) return cut.ends_on_shards;
  return wanted.ends_by_key && (!cut.ends_on_shards || !wanted.ends_by_key->empty());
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
