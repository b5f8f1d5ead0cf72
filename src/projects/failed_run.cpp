#include "projects/failed_run.hpp"

#include "database/refresh.hpp"
#include "store/files/record.hpp"

namespace deltaic::projects {
namespace {

std::string paths_record(const RunPaths& paths) {
  store::RecordWriter out;
  out.list(paths.all_stored(), [](store::RecordWriter& item, const std::string& path) { item.bytes(path); });
  return out.finish();
}

}  // namespace

void record_failure(RunState& run, const std::string& error) try {
  run.connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const store::Name name{.name = run.paths.name()};
    if (const auto earlier = transaction.find(name, store::Category::kRun)) transaction.drop(earlier->id);
    const store::ObjectId id =
        transaction.create({.kind = store::FailedRun{}, .name = name, .plan_notes = paths_record(run.paths)});
    // DuckDB's quote of the statement may hold a secret.
    database::store_error(transaction, id, error.substr(0, error.find("\n\nLINE ")));
  });
} catch (const Error&) {
  return;  // The run's own error says more.
}

void forget_failures(RunState& run) {
  store::Transaction& transaction = run.transaction();
  for (const auto& [id, object] : transaction.objects()) {
    if (!object->kind().is<store::FailedRun>()) continue;
    const auto paths = store::RecordReader(object->definition->plan_notes).list([](store::RecordReader& in) {
      return in.text();
    });
    const auto is_settled = [&](const std::string& path) {
      return run.paths.covers(path) || run.paths.is_gone(path);
    };
    if (paths.empty() ? run.paths.all_stored().empty() : std::ranges::all_of(paths, is_settled))
      transaction.drop(id);
  }
}

}  // namespace deltaic::projects
