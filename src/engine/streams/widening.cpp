#include "engine/streams/widening.hpp"

#include "engine/change_check.hpp"
#include "engine/job_notes.hpp"
#include "engine/query/job.hpp"
#include "engine/readers.hpp"
#include "engine/streams/sinks.hpp"
#include "store/exact_cast.hpp"

namespace deltaic::engine {
namespace {

void tell_changes(Session& session, const store::Object& before, const std::vector<store::Column>& after,
                  bool is_in_job) {
  const std::vector<store::Column>& old = before.definition->columns;
  for (std::size_t i = 0; i < after.size(); ++i) {
    const std::string type = after[i].type.ToString();
    if (i >= old.size()) {
      session.warn(before.name() + " has a new column, " + after[i].name + " " + type +
                   (is_in_job ? "" : "; views that exist keep their columns"));
    } else if (old[i].type != after[i].type && !old[i].is_untyped) {
      session.warn(before.name() + ": " + after[i].name + " is widened from " + old[i].type.ToString() +
                   " to " + type);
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

}  // namespace

void retype_source(Session& session, store::Transaction& transaction, store::ObjectId source,
                   const std::vector<store::Column>& columns) {
  const store::Transaction::Savepoint before = transaction.savepoint();
  transaction.set_columns(source, columns, true);
  check_readers(session.database(), transaction, *before);
  widen_views(session.views(), transaction, *before);
  const store::Transaction::Savepoint widened = transaction.savepoint();
  for (const auto& [id, reader] : widened->objects) {
    if (reader->progress.fingerprint != 0 || !before->objects.contains(id)) continue;
    const std::uint64_t fingerprint = before->objects.at(id)->progress.fingerprint;
    if (fingerprint == 0) continue;
    session.views().keep_state(transaction, reader->id, fingerprint);
    // One that is never rebuilt must take the change now, while it can still be undone.
    if (reader->definition->options.append_only && transaction.get(reader->id)->progress.fingerprint == 0)
      session.views().refresh(transaction, reader->id, false);
  }
  check_sinks(session, transaction, *before);
}

bool widen_source(Session& session, store::Transaction& transaction, store::ObjectId source,
                  std::vector<store::Column> wanted) {
  const store::ObjectPtr before = transaction.get(source);
  const std::vector<store::Column>& old = before->definition->columns;
  for (std::size_t i = 0; i < old.size(); ++i) {
    // Text gives way to another type only if it has held nothing but what stands for NULL.
    if (old[i].type != duckdb::LogicalType::VARCHAR &&
        !store::values_fit(transaction, *before, i, wanted[i].type))
      wanted[i].type = old[i].type;
  }
  if (wanted == old) return false;
  std::vector<bool> untyped;
  for (const store::Column& column : wanted) untyped.push_back(column.is_untyped);
  const store::Transaction::Savepoint savepoint = transaction.savepoint();
  try {
    retype_source(session, transaction, source, wanted);
  } catch (const Error& error) {
    if (dynamic_cast<const ConflictError*>(&error) == nullptr &&
        dynamic_cast<const QueryError*>(&error) == nullptr)
      throw;
    transaction.roll_back_to(savepoint);
    session.warn("the columns of " + before->name() +
                 " cannot be widened: " + (is_job(transaction) ? advice_for_job(old, wanted) : error.what()));
    std::ranges::copy(old, wanted.begin());
    for (std::size_t i = 0; i < old.size(); ++i) wanted[i].is_untyped &= untyped[i];
    transaction.set_columns(source, wanted);
  }
  if (wanted.size() > old.size() && is_job(transaction)) follow_new_columns(session, transaction);
  tell_changes(session, *before, wanted, is_job(transaction));
  return wanted != old;
}

}  // namespace deltaic::engine
