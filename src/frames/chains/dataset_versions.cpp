#include "frames/chains/dataset_versions.hpp"

#include "sql/definitions.hpp"
#include "sql/rejects.hpp"
#include "store/files/record.hpp"

namespace deltaic::frames::chains {

DatasetVersions::DatasetVersions(const store::Transaction& transaction, store::Name dataset)
    : transaction_(transaction), dataset_(std::move(dataset)) {
  const std::string note = transaction.note(note_key());
  store::RecordReader in(note);
  changed_rows_ = in.number();
  saves_ = in.list([](store::RecordReader& save) { return Save{save.number(), save.number()}; });
  // A view that was dropped takes its versions along.
  const store::ObjectPtr view = transaction.find(dataset_);
  if (!saves_.empty() && (!view || view->id != saves_.back().object)) saves_.clear();
}

std::string DatasetVersions::note_key() const { return "versions of " + dataset_.to_sql(); }

std::optional<store::Version> DatasetVersions::last_saved() const {
  return saves_.empty() ? std::nullopt : std::optional(saves_.back().version);
}

std::string DatasetVersions::table_at(std::uint64_t version) const {
  const std::string name = dataset_.to_string();
  if (saves_.empty())
    throw QueryError(name + " was not saved by a chain; read its past with AT (VERSION => n)");
  const store::ObjectPtr object =
      version >= 1 && version <= saves_.size() ? transaction_.find(saves_[version - 1].object) : nullptr;
  if (!object)
    throw QueryError(name + " has no version " + std::to_string(version) + "; it has 1 to " +
                     std::to_string(count()));
  const std::string table = sql::qualified(object->definition->name);
  const store::Version saved = saves_[version - 1].version;
  // The rest of an open transaction may still change that version.
  return saved > transaction_.base().version ? table
                                             : table + " AT (VERSION => " + std::to_string(saved) + ")";
}

void DatasetVersions::note_save(store::Transaction& transaction, Workspace& workspace) {
  const store::ObjectPtr view = transaction.find(dataset_);
  const std::uint64_t changed_rows = view->contents.position.changed_rows;
  if (saves_.empty() || saves_.back().object != view->id || changed_rows != changed_rows_) {
    const store::Version coming = transaction.base().version + 1;
    const bool is_changed_now = view->created == coming || !view->contents.uncommitted.empty();
    const store::Version version = is_changed_now ? coming : coming - 1;
    // The store remembers only how a transaction ended.
    if (last_saved() == version) saves_.pop_back();
    saves_.push_back({view->id, version});
    changed_rows_ = changed_rows;
    store::RecordWriter out;
    out.number(changed_rows_);
    out.list(saves_, [](store::RecordWriter& item, const Save& save) {
      item.number(save.object);
      item.number(save.version);
    });
    transaction.set_note(note_key(), out.finish());
  }
  for (const Save& save : saves_) workspace.use(save.object);
}

void DatasetVersions::forget(store::Transaction& transaction) const { transaction.set_note(note_key(), ""); }

void retire_view(store::Transaction& transaction, const Workspace& workspace, store::ObjectId view) {
  if (const auto rejects = sql::find_rejects_table(transaction, view)) transaction.drop(rejects->id);
  const store::Name name = workspace.name("earlier:" + std::to_string(view));
  const store::Name schema{"", name.schema};
  if (!transaction.find(schema, store::Category::kSchema))
    transaction.create({.kind = store::Schema{}, .name = schema});
  transaction.edit_progress(view, [](store::Progress& progress) { progress = {}; });
  transaction.edit_definition(view, [&](store::Definition& definition) {
    definition = {.name = name, .columns = definition.columns, .primary_key = definition.primary_key};
  });
}

}  // namespace deltaic::frames::chains
