#include "jobs/event_times.hpp"

#include "store/rows/event_time.hpp"

namespace deltaic::jobs {
namespace {

/// The analysis of time is the judge, so this only tries each choice in turn.
class EventTimeSearch {
 public:
  EventTimeSearch(database::Connection& connection, store::Transaction& transaction, const std::string& query)
      : connection_(connection),
        transaction_(transaction),
        query_(query),
        words_(duckdb::StringUtil::Lower(query)) {}

  bool choose(std::span<const store::ObjectId> dimensions, store::ObjectId stream, bool has_timed_dimension) {
    const store::ObjectId input = dimensions.empty() ? stream : dimensions.front();
    const store::ObjectPtr given = transaction_.get(input);
    std::vector<std::string> choices = time_columns(*given->definition);
    if (given->kind().timing().event_time.empty()) {
      if (input != stream) choices.emplace_back();
      if (input == stream && !has_timed_dimension) choices.emplace(choices.begin());
    }
    const store::Transaction::Savepoint before = transaction_.savepoint();
    for (const std::string& column : choices) {
      transaction_.edit_definition(input, [&](store::Definition& definition) {
        store::Source& source = *definition.kind.as<store::Source>();
        source.timing.event_time = column;
        // Without event times, the first append-only input counts as the stream.
        source.append_only &= input == stream || !column.empty();
      });
      if (input == stream
              ? connection_.views().explain(transaction_, query_, given->definition->name.name).continuous
              : choose(dimensions.subspan(1), stream, has_timed_dimension || !column.empty())) {
        return true;
      }
      transaction_.roll_back_to(before);
    }
    return false;
  }

 private:
  std::vector<std::string> time_columns(const store::Definition& input) const {
    if (!input.kind.timing().event_time.empty()) return {input.kind.timing().event_time};
    std::vector<std::string> names;
    for (const store::Column& column : input.columns) {
      const bool is_named = words_.find(duckdb::StringUtil::Lower(column.name)) != std::string::npos;
      if (input.kind.is_append_only() && store::is_time_type(column.type) && is_named)
        names.push_back(column.name);
    }
    return names;
  }

  database::Connection& connection_;
  store::Transaction& transaction_;
  const std::string& query_;
  std::string words_;
};

}  // namespace

void choose_event_times(database::Connection& connection, store::Transaction& transaction,
                        const std::string& query, store::ObjectId stream,
                        const std::vector<store::ObjectId>& live_dimensions) {
  if (EventTimeSearch(connection, transaction, query).choose(live_dimensions, stream, false)) return;
  for (const store::ObjectId id : live_dimensions) {
    transaction.edit_definition(id, [](store::Definition& definition) {
      definition.kind.as<store::Source>()->append_only &= !definition.kind.timing().event_time.empty();
    });
  }
}

}  // namespace deltaic::jobs
