#include "projects/change_kind.hpp"

#include "sql/definitions.hpp"
#include "store/rows/row_index.hpp"
#include "views/irreplaceable.hpp"

namespace deltaic::projects {
namespace {

void set_kind(store::Transaction& transaction, const store::Object& object, const store::Kind& kind) {
  sql::forget_script_note(transaction, object);
  transaction.edit_definition(object.id, [&](store::Definition& definition) {
    definition.kind = kind;
    definition.sql.clear();
    definition.plan_notes.clear();
    definition.dependencies.clear();
    definition.probed.clear();
    definition.implied_key.clear();
  });
  transaction.edit_progress(object.id, [](store::Progress& progress) { progress = {}; });
  transaction.invalidate_readers(object.id);
}

}  // namespace

void turn_into_table(store::Transaction& transaction, Ledger& ledger, const store::Object& view) {
  const store::Kind& kind = view.kind();
  const bool is_derived = !views::why_irreplaceable(transaction, view);
  set_kind(transaction, view, store::Table{kind.is_append_only(), kind.timing(), kind.history()});
  ledger.set_derived(view, is_derived);
}

void turn_into_view(store::Transaction& transaction, const store::Object& object, const store::Kind& kind) {
  set_kind(transaction, object, kind);
  transaction.edit_definition(object.id, [](store::Definition& definition) {
    definition.checks.clear();
    std::erase_if(definition.indexes, [](const store::DeclaredIndex& index) { return index.name.empty(); });
  });
  store::change_key(transaction, object.id, {});
}

void replace_object(store::Transaction& transaction, const store::Object& object,
                    const std::function<void()>& create) {
  sql::forget_script_note(transaction, object);
  transaction.edit_definition(object.id, [](store::Definition& old) { old.name.name.clear(); });
  create();
  transaction.replace(object.id, sql::require(transaction, object.definition->name)->id);
}

}  // namespace deltaic::projects
