// Dropping or renaming a column under the readers of its table.
#include "deltaic/error.hpp"
#include "views/views.hpp"

namespace deltaic::views {
namespace {

/// By their ids, with the names that they had.
std::map<std::size_t, std::string> lost_columns(const store::Object& old, const store::Object& now) {
  std::map<std::size_t, std::string> lost;
  for (std::size_t i = 0; i < old.definition->columns.size(); ++i) {
    const std::size_t id = old.contents.layout().ids[i];
    const auto place = now.contents.layout().place_of(id);
    const std::string& name = old.definition->columns[i].name;
    if (!place || now.definition->columns[*place].name != name) lost[id] = name;
  }
  return lost;
}

[[noreturn]] void refuse(const store::Object& table, const std::string& column, const store::Object& reader) {
  throw ConflictError("the " + std::string(reader.kind().name()) + " " + reader.name() + " uses the column " +
                      column + " of " + table.name() + "; drop or replace that first");
}

}  // namespace

void Views::check_lost_columns(store::Transaction& transaction, const store::Snapshot& before) {
  const auto check_view = [&](const store::Object& table, const std::map<std::size_t, std::string>& lost,
                              const store::Object& view) {
    const store::ObjectPtr old = before.objects.find(view.id);
    const auto forget_plan = [&] {
      transaction.edit_progress(view.id, [](store::Progress& progress) { progress.fingerprint = 0; });
    };
    // One that was defined in between may have been bound on either side of the change.
    if (!old || old->definition->sql != view.definition->sql) return forget_plan();
    const ProgramPtr then = [&] {
      const EarlierScope earlier(transaction, before);
      return program_of(transaction, *old);
    }();
    for (const auto& [id, name] : lost) {
      if (then->columns_read.contains({table.id, id})) refuse(table, name, view);
    }
    ProgramPtr now;
    try {
      now = program_of(transaction, view);
    } catch (const QueryError&) {
      refuse(table, lost.begin()->second, view);
    }
    if (now->columns_read != then->columns_read || now->columns != then->columns)
      refuse(table, lost.begin()->second, view);
    if (now->fingerprint != then->fingerprint) return forget_plan();
    // That of format 1 counted the columns that it does not read.
    if (then->fits(view.progress.fingerprint))
      transaction.edit_progress(view.id,
                                [&](store::Progress& progress) { progress.fingerprint = now->fingerprint; });
  };

  const store::Transaction::Savepoint after = transaction.savepoint();
  after->objects.for_each_change(
      before.objects, [&](const store::ObjectPtr& old, const store::ObjectPtr& now) {
        if (!old || !now || old->definition == now->definition || !now->kind().is<store::Table>()) return;
        const auto lost = lost_columns(*old, *now);
        for (const store::ObjectPtr& reader :
             lost.empty() ? std::vector<store::ObjectPtr>() : transaction.readers_of(now->id)) {
          if (reader->category() == store::Category::kMaterializedView) check_view(*now, lost, *reader);
          if (reader->kind().is<store::Sink>() && before.objects.contains(reader->id))
            refuse(*now, lost.begin()->second, *reader);
        }
      });
}

}  // namespace deltaic::views
