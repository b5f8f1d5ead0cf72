#include "database/status_function.hpp"

#include "connectors/files/file_bookmark.hpp"
#include "connectors/files/listing.hpp"
#include "connectors/plugins/object_input.hpp"
#include "sql/catalog.hpp"
#include "sql/definitions.hpp"
#include "sql/errors.hpp"
#include "sql/table_functions.hpp"
#include "store/catalog/refresh_log.hpp"
#include "store/catalog/storage.hpp"
#include "streams/sinks/sink_state.hpp"
#include "streams/sources/database_links.hpp"
#include "streams/sources/source_reader.hpp"
#include "views/chain_views.hpp"

namespace deltaic::database {
namespace {

duckdb::Value count_or_null(const std::optional<std::uint64_t>& count) {
  return count ? duckdb::Value::BIGINT(static_cast<std::int64_t>(*count))
               : duckdb::Value(duckdb::LogicalType::BIGINT);
}

std::optional<std::uint64_t> rows_written(const store::Transaction& transaction,
                                          const store::Object& object) {
  if (!object.kind().is<store::Sink>()) return std::nullopt;
  return streams::SinkState::of(transaction, object).rows_written;
}

/// None for other objects, and where the files cannot be listed; a refresh then says why.
std::optional<std::uint64_t> unread_files(const store::Object& object) try {
  if (!object.definition->is_source()) return std::nullopt;
  const auto settings = connectors::SourceSettings::of(*object.definition);
  if (!settings.reads_files() || connectors::is_pipe(settings.uri)) return std::nullopt;
  auto bookmark = connectors::FileBookmark::decode(streams::input_bookmark(object));
  bookmark.move_to(settings.uri);
  return settings.reads_objects() ? connectors::count_unread_objects(settings, bookmark)
                                  : bookmark.count_unread();
} catch (const InputError&) {
  return std::nullopt;
}

duckdb::unique_ptr<duckdb::FunctionData> bind_status(duckdb::ClientContext& /*context*/,
                                                     duckdb::TableFunctionBindInput& /*input*/, Types& types,
                                                     duckdb::vector<duckdb::Identifier>& names) {
  using duckdb::LogicalType;
  names = {"name", "kind", "refreshed_at", "rows_written", "unread_files", "held_log_bytes"};
  types = {LogicalType::VARCHAR, LogicalType::VARCHAR, LogicalType::TIMESTAMP_TZ,
           LogicalType::BIGINT,  LogicalType::BIGINT,  LogicalType::BIGINT};
  return duckdb::make_uniq<duckdb::TableFunctionData>();
}

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> list_status(duckdb::ClientContext& context,
                                                                 duckdb::TableFunctionInitInput& /*input*/) {
  return sql::called_by_duckdb([&] {
    const store::Transaction& transaction = sql::transaction_of(context);
    const store::RefreshLog refreshes(transaction.storage().catalog());
    const std::map<store::ObjectId, std::uint64_t> held = streams::held_log_bytes(transaction);
    auto listing = duckdb::make_uniq<sql::Listing>();
    for (const auto& [id, object] : transaction.objects()) {
      if (!is_users_own(*object)) continue;
      duckdb::Value refreshed(duckdb::LogicalType::TIMESTAMP_TZ);
      for (const store::RefreshEntry& entry : refreshes.of(*object)) {
        const duckdb::timestamp_tz_t time(static_cast<std::int64_t>(entry.microseconds_since_epoch));
        if (entry.strategy != "failed") refreshed = duckdb::Value::TIMESTAMPTZ(time);
      }
      listing->rows.push_back({duckdb::Value(object->name()), duckdb::Value(object->kind().name()), refreshed,
                               count_or_null(rows_written(transaction, *object)),
                               count_or_null(unread_files(*object)),
                               count_or_null(held.contains(id) ? std::optional(held.at(id)) : std::nullopt)});
    }
    return listing;
  });
}

}  // namespace

bool is_users_own(const store::Object& object) {
  return (sql::is_listed(object) || object.kind().is<store::SqlView>()) &&
         object.definition->name.schema != views::kChainSchema;
}

void register_status_function(duckdb::DatabaseInstance& duckdb) {
  duckdb::ExtensionLoader(duckdb, "deltaic")
      .RegisterFunction(
          duckdb::TableFunction("deltaic_status", Types{}, sql::next_listed, bind_status, list_status));
}

}  // namespace deltaic::database
