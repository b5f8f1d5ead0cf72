#include "streams/sources/widening.hpp"

#include "store/rows/shards.hpp"
#include "streams/sinks/change_check.hpp"
#include "streams/sinks/sinks.hpp"
#include "streams/sources/superseded.hpp"
#include "views/job_notes.hpp"
#include "views/readers.hpp"
#include "views/view_notes.hpp"

namespace deltaic::streams {
namespace {

void tell_changes(Host& host, const store::Object& before, const std::vector<store::Column>& after) {
  const std::vector<store::Column>& old = before.definition->columns;
  for (std::size_t i = 0; i < after.size(); ++i) {
    const std::string type = after[i].type.ToString();
    if (i >= old.size()) {
      host.warn(before.name() + " has a new column, " + after[i].name + " " + type);
    } else if (old[i].type != after[i].type && !old[i].is_untyped) {
      host.warn(before.name() + ": " + after[i].name + " is widened from " + old[i].type.ToString() + " to " +
                type);
    }
  }
}

std::string advice_for_job(const std::vector<store::Column>& old, const std::vector<store::Column>& wanted) {
  std::string advice = "the earlier rows would have given other results; start a new checkpoint with";
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (old[i].type != wanted[i].type)
      advice += " --type '" + old[i].name + "=" + wanted[i].type.ToString() + "'";
  }
  return advice;
}

/// The output of a job gains the columns that its query now gives, as by `*`.
void follow_new_columns(Host& host, store::Transaction& transaction) try {
  const store::ObjectPtr output = transaction.find(views::output_name());
  if (!output) return;
  const store::Definition& old = *output->definition;
  const views::ViewNotes notes = views::ViewNotes::decode(old.plan_notes);
  const views::SettingsScope settings(host.session().user(), notes.settings);
  sql::CreateMaterializedView view{.name = old.name, .query = old.sql};
  view.column_aliases = views::distinct_names(views::bind_query(*host.session().connect(), old.sql).names);
  if (view.column_aliases.size() == old.columns.size()) return;
  view.or_replace = true;
  view.kind = old.kind;
  const store::Transaction::Savepoint before = transaction.savepoint();
  host.views().create(transaction, view, notes.ordered_stream);
  check_sinks(host, transaction, *before);
} catch (const ConflictError&) {
  throw InputError(
      "the input has a new column, which the rows already given would need too; start a new checkpoint, or "
      "set new_columns = 'ignore'");
}

}  // namespace

void retype_source(Host& host, store::Transaction& transaction, store::ObjectId source,
                   const std::vector<store::Column>& columns) {
  const store::Transaction::Savepoint before = transaction.savepoint();
  transaction.set_columns(source, columns, true);
  store::tell_shards(transaction);
  views::check_readers(host.session(), transaction, *before);
  widen_views(host.views(), transaction, *before);
  const store::Transaction::Savepoint widened = transaction.savepoint();
  for (const store::ObjectId id : views::affected_since(transaction, *before)) {
    const store::ObjectPtr reader = widened->objects.find(id);
    if (reader->progress.fingerprint != 0 || !before->objects.contains(id)) continue;
    const std::uint64_t fingerprint = before->objects.find(id)->progress.fingerprint;
    if (fingerprint == 0) continue;
    host.views().keep_state(transaction, reader->id, fingerprint);
    // One that is never rebuilt must take the change now, while it can still be undone.
    if (reader->kind().is_append_only() && transaction.get(reader->id)->progress.fingerprint == 0)
      host.views().refresh(transaction, reader->id, false);
  }
  check_sinks(host, transaction, *before);
}

bool widen_source(Host& host, store::Transaction& transaction, store::ObjectId source,
                  std::vector<store::Column> wanted) {
  const store::ObjectPtr before = transaction.get(source);
  const std::vector<store::Column>& old = before->definition->columns;
  for (std::size_t i = 0; i < old.size(); ++i) {
    // Text gives way to another type only if it has held nothing but what stands for NULL.
    if (old[i].type != duckdb::LogicalType::VARCHAR &&
        !all_values_fit(transaction, *before, i, wanted[i].type))
      wanted[i].type = old[i].type;
    if (!store::rows_stay_with(*before, i, wanted[i].type)) wanted[i] = old[i];
  }
  if (wanted == old) return false;
  std::vector<bool> untyped;
  for (const store::Column& column : wanted) untyped.push_back(column.is_untyped);
  const store::Transaction::Savepoint savepoint = transaction.savepoint();
  try {
    retype_source(host, transaction, source, wanted);
  } catch (const Error& error) {
    if (dynamic_cast<const ConflictError*>(&error) == nullptr &&
        dynamic_cast<const QueryError*>(&error) == nullptr)
      throw;
    transaction.roll_back_to(savepoint);
    host.warn("the columns of " + before->name() + " cannot be widened: " +
              (views::is_job(transaction) ? advice_for_job(old, wanted) : error.what()));
    std::ranges::copy(old, wanted.begin());
    for (std::size_t i = 0; i < old.size(); ++i) wanted[i].is_untyped &= untyped[i];
    transaction.set_columns(source, wanted);
  }
  if (wanted.size() > old.size() && views::is_job(transaction)) follow_new_columns(host, transaction);
  tell_changes(host, *before, wanted);
  return wanted != old;
}

}  // namespace deltaic::streams
