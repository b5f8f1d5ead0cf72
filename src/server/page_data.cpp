#include "server/page_data.hpp"

#include "connectors/formats/encoding.hpp"
#include "connectors/formats/formatter.hpp"
#include "server/definition_text.hpp"
#include "server/survey.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/scan.hpp"
#include "views/views.hpp"

namespace deltaic::server {
namespace {

constexpr std::size_t kChangesShown = 5;
constexpr std::size_t kRowsOfAChangeShown = 4;
constexpr std::size_t kRejectsShown = 10;
constexpr std::size_t kRefreshesShown = 60;
constexpr std::size_t kLongestCell = 200;

/// One value, already spelled.
struct Json {
  std::string text;

  Json(const std::string& value) { connectors::append_json_string(connectors::as_utf8(value), text); }
  Json(const char* value) : Json(std::string(value)) {}
  Json(std::nullptr_t) : text("null") {}
  Json(bool value) : text(value ? "true" : "false") {}
  Json(std::uint64_t value) : text(std::to_string(value)) {}
  Json(double value) : text(std::to_string(value)) {}
  Json(const std::vector<Json>& items) {
    for (const Json& item : items) text += (text.empty() ? "" : ",") + item.text;
    text = "[" + text + "]";
  }
  static Json object(std::initializer_list<std::pair<const char*, Json>> fields) {
    std::string text;
    for (const auto& [name, value] : fields)
      text += (text.empty() ? "{" : ",") + Json(name).text + ":" + value.text;
    Json json(nullptr);
    json.text = text + "}";
    return json;
  }
};

Json cell_json(const duckdb::Value& value) {
  if (value.IsNull()) return nullptr;
  std::string text = value.ToString();
  if (text.size() <= kLongestCell) return text;
  std::size_t end = kLongestCell;
  while ((static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) --end;
  return text.substr(0, end) + "…";
}

std::vector<Json> first_rows(const store::Scan& scan, std::size_t most) {
  std::vector<Json> rows;
  for (std::size_t part = 0; part < scan.parts() && rows.size() < most; ++part) {
    const auto reader = scan.open(part);
    for (duckdb::DataChunk* chunk = nullptr; rows.size() < most && (chunk = reader->next()) != nullptr;) {
      for (std::size_t row = 0; row < chunk->size() && rows.size() < most; ++row) {
        std::vector<Json> cells;
        for (std::size_t column = 0; column < chunk->ColumnCount(); ++column)
          cells.push_back(cell_json(chunk->GetValue(column, row)));
        rows.emplace_back(cells);
      }
    }
  }
  return rows;
}

/// The last rows before an id that are still there.
std::vector<Json> last_rows(const store::Transaction& transaction, const store::Object& object,
                            store::RowIdRange ids, std::size_t most) {
  store::Scan scan(transaction, object, store::all_columns(object));
  scan.add_current_rows({std::max(ids.first, ids.end - static_cast<store::RowId>(most)), ids.end});
  return first_rows(scan, most);
}

/// Newest first, each with a few of its rows.
std::vector<Json> changes_json(const store::Transaction& transaction, const store::Object& object) {
  std::vector<store::Change> changes;
  transaction.storage().journal().visit_changes_backwards(
      object.id, object.contents.history_start.changed_rows, object.contents.position.changed_rows,
      [&](const store::Change& change) {
        changes.push_back(change);
        return changes.size() < kChangesShown;
      });
  std::vector<Json> shown;
  for (const store::Change& change : changes) {
    const auto inserted = static_cast<std::uint64_t>(change.end.next_row_id - change.start.next_row_id);
    store::Scan deleted(transaction, object, store::all_columns(object));
    deleted.add_deleted_rows(change, {}, -1);
    shown.push_back(Json::object(
        {{"version", change.version},
         {"at", change.microseconds_since_epoch / 1000},
         {"inserted", inserted},
         {"deleted", change.end.changed_rows - change.start.changed_rows - inserted},
         {"added", last_rows(transaction, object, {change.start.next_row_id, change.end.next_row_id},
                             kRowsOfAChangeShown)},
         {"removed", first_rows(deleted, kRowsOfAChangeShown)}}));
  }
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

Json plan_json(duckdb::DatabaseInstance& duckdb, store::Transaction& transaction,
               const store::Object& object) {
  if (object.category() != store::Category::kMaterializedView) return nullptr;
  try {
    sql::Session session(duckdb);
    session.show(&transaction);
    views::Views views(duckdb);
    views.serve(&session);
    return views.explain(transaction, object.id).plan;
  } catch (const Error& error) {
    return std::string("It cannot be planned here: ") + error.what();
  }
}

}  // namespace

std::string overview_json(const store::Transaction& transaction) {
  const std::vector<ObjectStatus> statuses = survey(transaction);
  std::vector<Json> objects;
  for (const ObjectStatus& status : statuses) {
    const store::Object& object = *status.object;
    std::vector<Json> inputs;
    for (const std::size_t input : status.inputs) inputs.emplace_back(statuses[input].object->id);
    objects.push_back(Json::object(
        {{"id", object.id},
         {"name", object.name()},
         {"kind", object.kind().name()},
         {"inputs", inputs},
         {"rows", object.contents.rows},
         {"version", std::max(object.version, object.created)},
         {"stale", status.is_stale},
         {"error", object.progress.error},
         {"lag_rows", status.lag_rows},
         {"state_bytes", status.state_bytes},
         {"rejects", status.rejected_rows()},
         {"watermark", status.watermark() ? Json(store::describe_time(*status.watermark())) : Json(nullptr)},
         {"refreshed_at",
          status.refreshes.empty() ? 0 : status.refreshes.back().microseconds_since_epoch / 1000}}));
  }
  return Json::object({{"version", transaction.base().version}, {"objects", objects}}).text;
}

std::optional<std::string> details_json(duckdb::DatabaseInstance& duckdb, store::Transaction& transaction,
                                        store::ObjectId id) {
  const std::vector<ObjectStatus> statuses = survey(transaction);
  const auto status =
      std::ranges::find(statuses, id, [](const ObjectStatus& each) { return each.object->id; });
  if (status == statuses.end()) return std::nullopt;
  const store::Object& object = *status->object;
  std::vector<Json> columns;
  for (const store::Column& column : object.definition->columns) columns.emplace_back(column.name);
  const auto rejects = status->rejects
                           ? last_rows(transaction, *status->rejects,
                                       {0, status->rejects->contents.position.next_row_id}, kRejectsShown)
                           : std::vector<Json>();
  return Json::object({{"definition", definition_text(transaction, object)},
                       {"plan", plan_json(duckdb, transaction, object)},
                       {"columns", columns},
                       {"changes", changes_json(transaction, object)},
                       {"rejects", rejects},
                       {"refreshes", refreshes_json(status->refreshes)}})
      .text;
}

}  // namespace deltaic::server
