#include "server/page_data.hpp"

#include "base/hash.hpp"
#include "server/definition_text.hpp"
#include "server/json.hpp"
#include "server/survey.hpp"
#include "sql/definitions.hpp"
#include "sql/rejects.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/scan.hpp"

namespace deltaic::server {
namespace {

constexpr std::size_t kVersionsShown = 5;
constexpr std::uint64_t kMostRowsReadBack = 100'000;
constexpr std::size_t kRejectsShown = 10;
constexpr std::size_t kRefreshesShown = 60;
constexpr std::size_t kLongestCell = 200;

bool is_on_the_page(const store::Object& object) {
  return sql::is_listed(object) || object.kind().is<store::SqlView>();
}

std::string key_of(const store::Object& object) {
  const bool is_apart = object.category() > store::Category::kSqlView;
  return (is_apart ? object.kind().name() + std::string(":") : "") + name_in_sql(object.definition->name);
}

store::ObjectPtr object_with_key(const store::Transaction& transaction, const std::string& key) {
  for (const auto& [id, object] : transaction.objects()) {
    if (is_on_the_page(*object) && key_of(*object) == key) return object;
  }
  throw QueryError("there is no object " + key);
}

Json cell_json(const duckdb::Value& value) {
  if (value.IsNull()) return nullptr;
  std::string text = value.ToString();
  if (text.size() <= kLongestCell) return text;
  std::size_t end = kLongestCell;
  while ((static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) --end;
  return text.substr(0, end) + "…";
}

/// Newest first, until `visit` returns false.
void visit_history(const store::Transaction& transaction, const store::Object& object,
                   const store::ChangeVisitor& visit) {
  transaction.storage().journal().visit_changes_backwards(
      object.id, object.contents.history_start.changed_rows, object.contents.position.changed_rows, visit);
}

/// The latest, newest first, each with the time of its commit.
std::vector<Json> rejects_json(const store::Transaction& transaction, const store::Object& rejects) {
  std::vector<Json> shown;
  visit_history(transaction, rejects, [&](const store::Change& change) {
    const store::RowId end = change.end.next_row_id;
    store::Scan scan(transaction, rejects, store::all_columns(rejects));
    scan.add_current_rows(
        {std::max(change.start.next_row_id, end - static_cast<store::RowId>(kRejectsShown - shown.size())),
         end});
    const std::size_t first = shown.size();
    scan.read_in_order([&](duckdb::DataChunk& rows) {
      for (std::size_t row = 0; row < rows.size(); ++row) {
        shown.push_back(Json::object({{"at", change.microseconds_since_epoch / 1000},
                                      {"reason", cell_json(rows.GetValue(0, row))},
                                      {"position", cell_json(rows.GetValue(1, row))},
                                      {"record", cell_json(rows.GetValue(2, row))}}));
      }
    });
    std::reverse(shown.begin() + static_cast<std::ptrdiff_t>(first), shown.end());
    return shown.size() < std::min<std::uint64_t>(kRejectsShown, rejects.contents.rows);
  });
  return shown;
}

std::vector<Json> refreshes_json(std::span<const store::RefreshEntry> refreshes) {
  std::vector<Json> shown;
  for (const store::RefreshEntry& entry : refreshes.last(std::min(refreshes.size(), kRefreshesShown))) {
    shown.push_back(Json::object({{"at", entry.microseconds_since_epoch / 1000},
                                  {"seconds", entry.seconds},
                                  {"strategy", entry.strategy},
                                  {"reason", entry.reason},
                                  {"rows_in", entry.rows_in}}));
  }
  return shown;
}

Json plan_json(database::Connection& connection, store::Transaction& transaction,
               const store::Object& object) try {
  if (object.category() != store::Category::kMaterializedView) return nullptr;
  return connection.views().explain(transaction, object.id).plan;
} catch (const Error& error) {
  return std::string("It cannot be planned here: ") + error.what();
}

Json status_json(const ObjectStatus& status, const std::vector<Json>& inputs) {
  const store::Object& object = *status.object;
  return Json::object(
      {{"key", key_of(object)},
       {"name", object.name()},
       {"kind", object.kind().name()},
       {"inputs", inputs},
       {"id", object.id},
       {"defined", std::to_string(hash64(definition_record(object)))},
       {"rows", store::has_rows(object.category()) ? Json(object.contents.rows) : Json(nullptr)},
       {"version", std::max(object.version, object.created)},
       {"stale", status.is_stale},
       {"error", object.progress.error},
       {"violations", object.kind().is_test() ? object.contents.rows : 0},
       {"lag_rows", status.lag_rows},
       {"state_bytes", status.state_bytes},
       {"rejects", status.rejected_rows()},
       {"rows_ahead", object.contents.timeline.rows_ahead},
       {"watermark", status.watermark() ? Json(store::describe_time(*status.watermark())) : Json(nullptr)},
       {"refreshed_at",
        status.refreshes.empty() ? 0 : status.refreshes.back().microseconds_since_epoch / 1000}});
}

}  // namespace

std::string Overview::json() {
  std::string text;
  connection_.read([&](const store::Transaction& transaction) {
    std::vector<ObjectStatus> statuses = survey(transaction);
    for (const auto& [id, object] : transaction.objects()) {
      if (object->kind().is<store::SqlView>()) statuses.push_back({object});
    }
    std::vector<Json> objects;
    for (const ObjectStatus& status : statuses) {
      const std::vector<store::ObjectId> read = inputs_.of(*status.object);
      std::vector<Json> inputs;
      for (const store::ObjectId id : std::set(read.begin(), read.end())) {
        if (const store::ObjectPtr input = transaction.get(id);
            is_on_the_page(*input) && input != status.object)
          inputs.emplace_back(key_of(*input));
      }
      objects.push_back(status_json(status, inputs));
    }
    text = Json::object({{"store", transaction.storage().project().home().filename().string()},
                         {"version", transaction.base().version},
                         {"objects", objects}})
               .text;
  });
  return text;
}

std::string definition_json(database::Connection& connection, store::Transaction& transaction,
                            const std::string& key) {
  const store::ObjectPtr object = object_with_key(transaction, key);
  std::vector<Json> columns;
  for (const store::Column& column : object->definition->columns) columns.emplace_back(column.name);
  return Json::object({{"definition", definition_text(transaction, *object)},
                       {"plan", plan_json(connection, transaction, *object)},
                       {"columns", columns}})
      .text;
}

std::string activity_json(const store::Transaction& transaction, const std::string& key) {
  const store::ObjectPtr object = object_with_key(transaction, key);
  std::vector<Json> versions;
  store::Version since = transaction.base().version;
  visit_history(transaction, *object, [&](const store::Change& change) {
    if (change.version <= since) {
      if (versions.size() == kVersionsShown) return false;
      versions.push_back(
          Json::object({{"version", change.version}, {"at", change.microseconds_since_epoch / 1000}}));
    }
    const bool can_show =
        object->contents.position.changed_rows - change.start.changed_rows <= kMostRowsReadBack &&
        change.version >
            std::max({object->created, object->reshaped, object->contents.history_start_version});
    since = change.version - (can_show ? 1 : 0);
    return can_show;
  });
  const store::ObjectPtr rejects = sql::find_rejects_table(transaction, object->id);
  return Json::object(
             {{"rejects", rejects ? rejects_json(transaction, *rejects) : std::vector<Json>()},
              {"refreshes", refreshes_json(store::RefreshLog(transaction.storage().catalog()).of(*object))},
              {"versions", versions},
              {"since", since}})
      .text;
}

}  // namespace deltaic::server
