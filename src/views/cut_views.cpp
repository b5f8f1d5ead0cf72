#include "views/cut_views.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/storage.hpp"

namespace deltaic::views {

Shards& shards_of(const store::Transaction& transaction) {
  return dynamic_cast<Shards&>(*transaction.storage().shards);
}

bool must_stay_at_head(const store::Transaction& transaction, const store::Object& view) {
  const auto is_lasting = [](const store::ObjectPtr& reader) { return reader->kind().is_append_only(); };
  return transaction.member().is_head() && !view.definition->is_split &&
         (!view.definition->indexes.empty() ||
          std::ranges::any_of(transaction.readers_of(view.id), is_lasting));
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
