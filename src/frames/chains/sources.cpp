#include "frames/chains/sources.hpp"

#include <ranges>

#include "database/refresh.hpp"
#include "database/writes.hpp"
#include "deltaic/text.hpp"
#include "frames/chains/dataset_versions.hpp"
#include "frames/chains/folder_origin.hpp"
#include "frames/chains/listing.hpp"
#include "frames/compiler/output.hpp"
#include "sql/definitions.hpp"
#include "store/rows/changelog.hpp"

namespace deltaic::frames::chains {
namespace {

/// A source's rows, before they are records.
struct SourceRows {
  /// What tells them from the equal rows of another source.
  std::string name;
  Relation relation;
  /// Fields that no two rows share, if any are known.
  Texts key;
  store::ObjectPtr table;
  /// The query, from other SQL for the table.
  std::function<std::string(const std::string&)> query_over;
  /// Of a listing.
  std::optional<Address> origin;
};

SourceRows listing_rows() { return {.relation = {.columns = {{"file", file_type()}}}, .key = {"file.path"}}; }

SourceRows dataset_rows(database::Connection& connection, const DatasetName& dataset) {
  SourceRows rows{.name = duckdb::StringUtil::Lower(dataset.name.to_string())};
  std::string table;
  // A missing table is no reason to end an open transaction.
  std::optional<QueryError> mistake;
  connection.read([&](const store::Transaction& transaction) {
    try {
      rows.table = sql::require_rows(transaction, dataset.name);
      table = sql::qualified(dataset.name);
      if (dataset.version) table = DatasetVersions(transaction, dataset.name).table_at(*dataset.version);
    } catch (const QueryError& error) {
      mistake = error;
    }
  });
  if (mistake) throw QueryError(*mistake);
  rows.relation = Relation::of(connection, "FROM " + table, {});
  rows.query_over = [list = joined(rows.relation.all_columns())](const std::string& from) {
    return "SELECT " + list + " FROM " + from;
  };
  rows.relation.query = rows.query_over(table);
  const store::Definition& definition = *rows.table->definition;
  if (definition.has_reliable_key()) {
    for (const std::size_t column : definition.primary_key)
      rows.key.push_back(definition.columns[column].name);
  }
  return rows;
}

/// The options with `delta_on` filled in.
ReadOptions checked_options(const SourceRows& rows, ReadOptions options) {
  if (options.delta_on.empty()) options.delta_on = rows.key;
  if (options.delta_on.empty() && rows.relation.find_field("file.path")) options.delta_on = {"file.path"};
  rows.relation.require_fields(options.delta_on, "delta_on");
  rows.relation.require_fields(options.delta_compare, "delta_compare");
  if (options.delta_on.empty() && (options.keep_deleted || !options.delta_compare.empty()))
    throw QueryError(rows.name + " has no key, so delta_on must name the fields that identify a record");
  if (!options.delta_result_on.empty() && options.delta_result_on.size() != options.delta_on.size())
    throw QueryError("delta_result_on must name as many fields as delta_on");
  if (options.keep_deleted && !options.delta) throw QueryError("keep_deleted needs delta");
  return options;
}

/// Rows that differ only in fields that are not compared would silently share one result.
void check_identity(database::Connection& connection, const SourceRows& rows, const ReadOptions& options,
                    const Texts& identity) {
  const auto is_named = [&](const std::string& field) {
    return std::ranges::count(options.delta_on, field) + std::ranges::count(options.delta_compare, field) > 0;
  };
  if (!rows.key.empty() && std::ranges::all_of(rows.key, is_named)) return;
  std::optional<std::string> shared;
  connection.read([&](store::Transaction& /*transaction*/) {
    const auto found = sql::run(connection.session().user(),
                                "SELECT any_value(" + identity[0] + ")" + rows.relation.from() +
                                    " GROUP BY " + digest_of(identity) + " HAVING count(DISTINCT " +
                                    digest_of(rows.relation.all_columns()) + ") > 1 LIMIT 1");
    // An empty result can have a chunk.
    for (duckdb::DataChunk& row : found->Collection().Chunks()) {
      if (row.size() > 0) shared = row.GetValue(0, 0).ToString();
    }
  });
  if (shared) {
    throw ConflictError(rows.name + ": delta_on does not identify a record, since several have " +
                        options.delta_on[0] + " = " + *shared + "; name more fields");
  }
}

/// Gives the new table `name` what was kept of the same folder under another pattern.
void take_over_kept(ChainRun& run, store::Transaction& transaction, const Address& origin,
                    const store::Name& name) {
  duckdb::Connection& user = run.connection().session().user();
  const store::ObjectPtr table = transaction.find(name);
  for (const store::ObjectPtr& other : run.workspace.find_all(transaction, "kept:")) {
    if (other->id == table->id || other->definition->types() != table->definition->types()) continue;
    const std::string from = " FROM " + sql::qualified(other->definition->name) +
                             " WHERE file.source = " + sql_literal(origin.folder);
    const auto found = sql::run(user, "SELECT file.path" + from);
    Texts paths;
    for (duckdb::DataChunk& rows : found->Collection().Chunks()) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        run.handed_on.insert(other->id);
        if (const std::string path = rows.GetValue(0, i).ToString(); origin.takes(path))
          paths.push_back(sql_literal(path));
      }
    }
    if (paths.empty()) continue;
    sql::run(user, joined({"INSERT INTO", sql::qualified(name), from, "AND file.path IN (", joined(paths),
                           ") AND file.path NOT IN (SELECT file.path FROM", sql::qualified(name), ")"},
                          " "));
  }
}

/// Brings the table of all records that the source ever had up to date, and returns its name in SQL.
std::string keep_deleted(ChainRun& run, const SourceRows& rows, const Texts& identity) {
  const store::Name name = kept_name(run.workspace, rows.table->definition->name);
  const std::string table = sql::qualified(name);
  duckdb::Connection& user = run.connection().session().user();
  run.connection().run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const store::ObjectPtr source = transaction.get(rows.table->id);
    if (!transaction.find(name)) {
      transaction.create(own_table(name, rows.relation.columns));
      // What was deleted since the last save is kept too, although that save did not ask for it.
      if (run.last_saved && *run.last_saved >= source->created &&
          *run.last_saved <= transaction.base().version &&
          store::has_history_after(*source, *run.last_saved)) {
        sql::run(user, "INSERT INTO " + table + " " +
                           rows.query_over(sql::qualified(source->definition->name) + " AT (VERSION => " +
                                           std::to_string(*run.last_saved) + ")"));
      }
    }
    // Until a save has ended, the dataset still reads the table of the earlier pattern.
    const store::ObjectPtr dataset = transaction.find(run.workspace.dataset());
    if (rows.origin && dataset &&
        std::ranges::count(dataset->definition->dependencies, transaction.find(name)->id) == 0)
      take_over_kept(run, transaction, *rows.origin, name);
    const auto state = [&] {
      return std::to_string(transaction.find(name)->id) + ' ' + std::to_string(source->id) + ' ' +
             std::to_string(source->contents.position.changed_rows) + ' ' + rows.relation.query;
    };
    if (!run.handed_on.empty() || transaction.note(name.name) != state()) {
      const std::string all = "SELECT *" + rows.relation.from() + " UNION ALL BY NAME SELECT * FROM " +
                              table + " WHERE " + digest_of(identity) + " NOT IN (SELECT " +
                              digest_of(identity) + rows.relation.from() + ")";
      if (describe(run.connection(), all).types == transaction.find(name)->definition->types()) {
        database::sync_table(run.connection(), {name, all});
      } else {
        sql::run(user, "CREATE OR REPLACE TABLE " + table + " WITH (retain_n = 1) AS " + all);
      }
      transaction.set_note(name.name, state());
    }
    run.workspace.use(transaction.find(name)->id);
  });
  return table;
}

Relation as_records(ChainRun& run, SourceRows rows, const ReadOptions& given) {
  const ReadOptions options = checked_options(rows, given);
  Relation& relation = rows.relation;
  Texts identity = relation.require_fields(options.delta_on, "delta_on");
  if (options.keep_deleted) {
    const std::string kept = " FROM " + keep_deleted(run, rows, identity);
    const std::string digests = "SELECT " + digest_of(identity);
    run.deleted.push_back({options.delta_on, digests + kept + " EXCEPT " + digests + relation.from()});
    relation.query = "SELECT " + joined(relation.all_columns()) + kept;
  }
  if (options.delta && !options.delta_compare.empty()) {
    for (const std::string& field : relation.require_fields(options.delta_compare, "delta_compare"))
      identity.push_back(field);
    check_identity(run.connection(), rows, options, identity);
  } else {
    identity = relation.all_columns();
  }
  identity.push_back(sql_literal(rows.name));
  relation.query = "SELECT *, " + digest_of(identity) + " AS " + kRecord + relation.from();
  for (const store::Column& column : relation.columns) relation.compared.insert(column.name);
  if (!options.delta_compare.empty()) relation.tied = relation.compared;
  if (relation.find_field("file.path")) relation.tied.insert("file");
  relation.sources = {options};
  run.sources.push_back(options);
  return std::move(relation);
}

}  // namespace

void check_storage(const ReadOptions& options) { checked_options(listing_rows(), options); }

void check_dataset(database::Connection& connection, const DatasetName& dataset, const ReadOptions& options) {
  checked_options(dataset_rows(connection, dataset), options);
}

void check_kept_records(const ChainRun& run, const store::Transaction& transaction) {
  const store::ObjectPtr dataset = transaction.find(run.workspace.dataset());
  if (!dataset) return;
  for (const store::ObjectPtr& kept : run.workspace.find_all(transaction, "kept:")) {
    if (run.workspace.uses(kept->id) || run.handed_on.contains(kept->id) || kept->contents.rows == 0 ||
        std::ranges::count(dataset->definition->dependencies, kept->id) == 0)
      continue;
    const auto has_them_all = [&](const store::ObjectPtr& source) {
      return kept_name(run.workspace, source->definition->name) == kept->definition->name &&
             source->contents.rows >= kept->contents.rows;
    };
    if (std::ranges::any_of(transaction.objects() | std::views::values, has_them_all)) continue;
    throw ConflictError(
        dataset->name() +
        " keeps deleted records of a source that its chain no longer reads; save the chain under "
        "another name, or once without keep_deleted to drop them");
  }
}

Relation read_storage(ChainRun& run, const Address& address, const ReadOptions& options) {
  SourceRows rows = listing_rows();
  const Address origin = at_origin(run, address);
  rows.name = origin.folder;
  rows.origin = origin;
  rows.table = update_listing(run.connection(), address, origin, options);
  rows.query_over = [&](const std::string& table) { return files_query(origin, table); };
  rows.relation.query = rows.query_over(sql::qualified(rows.table->definition->name));
  run.workspace.use(rows.table->id);
  Relation records = as_records(run, std::move(rows), options);
  if (origin.folder != address.folder)
    records.query = "SELECT " + file_at(address.folder) + " AS file, " + kRecord + records.from();
  return records;
}

Relation read_dataset(ChainRun& run, const DatasetName& dataset, const ReadOptions& options) {
  if (dataset.name == run.workspace.dataset())
    throw QueryError(dataset.name.to_string() + " cannot be saved from itself; choose another name");
  const store::ObjectPtr table = find_object(run.connection(), dataset.name);
  if (run.stores && table && table->category() == store::Category::kMaterializedView)
    database::refresh(run.connection(), dataset.name, false);
  return as_records(run, dataset_rows(run.connection(), dataset), options);
}

}  // namespace deltaic::frames::chains
