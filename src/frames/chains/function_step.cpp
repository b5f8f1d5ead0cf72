#include "frames/chains/function_step.hpp"

#include "deltaic/text.hpp"
#include "frames/chains/function_work.hpp"
#include "frames/chains/renamed_results.hpp"
#include "frames/compiler/output.hpp"
#include "operators/stored_calls.hpp"
#include "sql/definitions.hpp"

namespace deltaic::frames::chains {
namespace {

using duckdb::LogicalType;
using Kind = FunctionStep::Kind;

constexpr const char* kArgument = "_deltaic_argument";
/// A digest of the record, and of the arguments that it does not answer for.
const std::string kRecordKey = "_deltaic_record_key";

/// The calls of a function: rows with `kKey`, `kRecordKey` and the numbered arguments beside their own
/// columns.
struct Calls {
  Relation rows;
  /// The field of each argument.
  Texts fields;
  /// Whether the two keys are the same. If not, `kKey` stands for the values of the arguments alone.
  bool is_by_record = false;
};

/// The items of a select list that give the arguments and the keys.
std::string call_columns(const Calls& calls, const Texts& arguments, const Types& types,
                         const Texts& record) {
  const Texts values{sql_literal(operators::shape_of_arguments(types)), joined(arguments)};
  return joined(numbered(kArgument, arguments)) + (arguments.empty() ? "" : ", ") + digest_of(record) +
         " AS " + kRecordKey + ", " + digest_of(calls.is_by_record ? record : values) + " AS " + kKey;
}

Calls calls_for_records(const Relation& input, const FunctionStep& step) {
  Calls calls{input};
  for (const auto& [field, optional] : step.function.parameters) {
    if (!optional || input.find_field(field)) calls.fields.push_back(field);
  }
  const Texts arguments = input.require_fields(calls.fields, "a parameter of " + step.column);
  calls.is_by_record =
      arguments.empty() || std::ranges::any_of(calls.fields, std::bind_front(&Relation::is_tied, &input));
  Texts key{kRecord};
  Types types;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    key.push_back(
        sql_literal(operators::shape_of_arguments({types.emplace_back(input.type_of(calls.fields[i]))})));
    if (!input.is_compared(calls.fields[i])) key.push_back(arguments[i]);
  }
  calls.rows.query = "SELECT *, " + call_columns(calls, arguments, types, key) + input.from();
  return calls;
}

/// Each argument becomes a list, in an order that depends on the values alone.
Calls calls_for_groups(database::Connection& connection, const Relation& input, const FunctionStep& step) {
  Calls calls = calls_for_records(input, step);
  Texts members = numbered_names(kArgument, calls.fields.size());
  members.push_back(kRecordKey);
  const Relation groups =
      group_by(connection, calls.rows, step.by,
               {{"_deltaic_members", "list_sort(list(struct_pack(" + joined(members) + ")))"}});
  calls.rows.columns.assign(groups.columns.begin(), groups.columns.end() - 1);
  calls.rows.compared.clear();
  for (std::string& member : members) member = "list_transform(_deltaic_members, lambda m: m." + member + ")";
  Texts key = calls.rows.all_columns();
  key.push_back("list_sort(" + members.back() + ")");
  members.pop_back();
  Types types;
  for (const std::string& field : calls.fields) types.push_back(input.type_of(field));
  calls.rows.query = "SELECT *, " + call_columns(calls, members, types, key) + groups.from() +
                     " WHERE _deltaic_members IS NOT NULL";
  return calls;
}

/// Tells apart the functions of one dataset, also two equal ones, without regard to the steps between them.
std::string stem_of(const ChainRun& run, const FunctionStep& step, const std::string& code,
                    const Calls& calls) {
  const Texts identity{std::to_string(static_cast<int>(step.kind)), step.column, code, step.function.type,
                       joined(calls.fields)};
  std::string hash = short_hash(joined(identity, "\n"));
  const auto stem = [&] { return step.column + ':' + hash + ':'; };
  const auto is_taken = [&](const Stage& stage) {
    return stage.due_view == run.workspace.name(stem() + "due");
  };
  while (std::ranges::any_of(run.stages, is_taken)) hash = short_hash(hash);
  return stem();
}

/// Where all else is as for a function of SQL, so is this, and the two share their results.
std::string likeness_of(const FunctionStep& step, const Function::Identity& identity, const Calls& calls,
                        const LogicalType& type) {
  std::string code = identity.code + identity.origin;
  if (step.kind != Kind::kMap) code += " of kind " + std::to_string(static_cast<int>(step.kind));
  if (calls.is_by_record || calls.fields.size() < step.function.parameters.size())
    code += " of " + joined(calls.fields);
  // Two functions may have one label.
  if (!step.function.identify) code += " as " + step.column;
  return operators::likeness_of(code, type);
}

LogicalType first_type(database::Connection& connection, const FunctionStep& step) {
  LogicalType type = LogicalType::SQLNULL;
  if (!step.function.type.empty())
    type = describe(connection, "SELECT CAST(NULL AS " + step.function.type + ")").types[0];
  return step.kind == Kind::kMap ? type : LogicalType::LIST(type);
}

/// Like Python's truth, for the values that tell of an error.
std::string is_set(const std::string& value) {
  const std::string text = "CAST(" + value + " AS VARCHAR)";
  return "(" + text + " <> '' AND (typeof(" + value + ") = 'VARCHAR' OR " + text +
         " NOT IN ('false', '0', '0.0', '[]')))";
}

/// The condition on stored results under which `retry_field` is set in them, if this function makes that
/// field.
std::optional<std::string> result_is_flagged(const FunctionStep& step, const StoredResults& results,
                                             const std::string& field) {
  const bool is_list = step.kind != Kind::kMap;
  const Relation result{
      .columns = {{step.column, is_list ? duckdb::ListType::GetChildType(results.type()) : results.type()}}};
  // Where the results decide the type, none may have had the field so far.
  if (!result.find_field(field)) {
    if (!step.function.type.empty() &&
        duckdb::StringUtil::CIEquals(field.substr(0, field.find('.')), step.column))
      result.require_fields({field}, "delta_retry");
    return std::nullopt;
  }
  return "len(list_filter(" + (is_list ? kValue : '[' + kValue + ']') + ", lambda " +
         sql_identifier(step.column) + ": " + is_set(*result.find_field(field)) + ")) > 0";
}

/// The condition under which a record's rows in the saved dataset have `retry_field` set, if that can be
/// told.
std::optional<std::string> record_is_flagged(ChainRun& run, const Calls& calls, const ReadOptions& source) {
  const store::ObjectPtr dataset = find_object(run.connection(), run.workspace.dataset());
  if (!dataset) return std::nullopt;
  const Relation saved{"FROM " + sql::qualified(dataset->definition->name), dataset->definition->columns};
  const Texts& there = source.delta_result_on.empty() ? source.delta_on : source.delta_result_on;
  const Texts& here = calls.rows.has_fields(source.delta_on) ? source.delta_on : there;
  const auto flag = saved.find_field(source.retry_field);
  if (!flag || there.empty() || !saved.has_fields(there) || !calls.rows.has_fields(here)) return std::nullopt;
  return kKey + " IN (SELECT " + kKey + calls.rows.from() + " WHERE " +
         digest_of(calls.rows.expressions(here)) + " IN (SELECT " + digest_of(saved.expressions(there)) +
         saved.from() + " WHERE " + is_set(*flag) + "))";
}

/// Conditions on the stored results, any of which makes a record run again.
Texts retry_conditions(ChainRun& run, const FunctionStep& step, const Calls& calls,
                       const StoredResults& results) {
  Texts conditions;
  for (const ReadOptions& source : calls.rows.sources) {
    if (!source.delta_retry && source.retry_field.empty()) continue;
    conditions.push_back(kError + " IS NOT NULL");
    if (step.kind != Kind::kMap) conditions.push_back("coalesce(len(" + kValue + "), 0) = 0");
    if (source.retry_field.empty()) continue;
    const auto flagged = retries_by_result(run, source) ? result_is_flagged(step, results, source.retry_field)
                                                        : record_is_flagged(run, calls, source);
    if (flagged) conditions.push_back(*flagged);
  }
  return conditions;
}

std::string due_query(const Calls& calls, const StoredResults& results) {
  Texts items = numbered_names(kArgument, calls.fields.size());
  items.push_back(kKey);
  return "SELECT *, _deltaic_stored IS NULL AS _deltaic_new FROM (SELECT " + joined(items) +
         calls.rows.from() + ") FULL JOIN (SELECT " + kKey + " AS _deltaic_stored FROM " + results.table() +
         ") ON " + kKey + " = _deltaic_stored WHERE " + kKey + " IS NULL OR _deltaic_stored IS NULL";
}

/// The key and the arguments of each call that is due. Files come in the order of their paths. But half of a
/// trial's calls are spread over all records, so that a run of bad ones does not pass for a broken function.
std::string records_query(const Calls& calls, const Stage& stage, bool are_lists, bool is_on_trial) {
  Texts items{kKey};
  std::string order;
  for (const std::string& field : calls.fields) {
    const std::string argument = kArgument + std::to_string(items.size() - 1);
    items.push_back(argument + " AS " + sql_identifier(field));
    if (are_lists || !order.empty()) continue;
    if (field == "file.path") order = " ORDER BY " + argument;
    if (calls.rows.find_field(field + ".path")) order = " ORDER BY " + argument + ".path";
  }
  const std::string due = " FROM " + sql::qualified(stage.due_view) + " WHERE _deltaic_new";
  if (!is_on_trial) return "SELECT " + joined(items) + due + order;
  const std::string half = std::to_string(kTrialCalls / 2);
  return "SELECT " + joined(items) + " FROM (SELECT *, row_number() OVER (" + order +
         ") AS _deltaic_nth, (SELECT count(*)" + due + ") AS _deltaic_all" + due +
         ") ORDER BY _deltaic_nth > " + half + " AND _deltaic_nth * " + half + " % _deltaic_all >= " + half +
         ", _deltaic_nth";
}

std::string with_results(const Calls& calls, const StoredResults& results) {
  return calls.rows.from() + " JOIN " + results.table() + " USING (" + kKey + ")";
}

std::string failures_query(const FunctionStep& step, const Calls& calls, const StoredResults& results) {
  const Texts columns = calls.rows.all_columns();
  const std::string record = columns.empty() ? "'{}'::JSON" : "to_json(struct_pack(" + joined(columns) + "))";
  return "SELECT " + sql_literal(step.column + " failed: ") + " || " + kError + " AS reason, CAST(" +
         calls.rows.find_field("file.path").value_or("NULL") + " AS VARCHAR) AS position, " + record +
         " AS record" + with_results(calls, results) + " WHERE " + kError + " IS NOT NULL";
}

Relation output_of(database::Connection& connection, const FunctionStep& step, const Calls& calls,
                   const StoredResults& results) {
  std::string from = with_results(calls, results) + " WHERE " + kError + " IS NULL";
  std::string value = kValue;
  std::string record = kRecord;
  if (step.kind != Kind::kMap) {
    from = " FROM (SELECT * EXCLUDE (" + kValue + "), unnest(" + kValue +
           ") AS _deltaic_item, unnest(range(len(" + kValue + "))) AS _deltaic_place" + from + ")";
    value = "_deltaic_item";
    record = digest_of({kRecordKey, "_deltaic_place"}) + " AS " + kRecord;
  }
  Relation output = Relation::of(
      connection, "SELECT " + joined(with_column(calls.rows, step.column, value)) + ", " + record + from,
      {&calls.rows});
  output.compared.erase(step.column);
  output.tied.erase(step.column);
  return output;
}

/// Results that have no likeness get one. They may be of format 1, which keyed all by their records. What is
/// left under such a key goes with the results that no record needs.
void adopt_results(database::Connection& connection, store::Transaction& transaction, const Calls& calls,
                   const StoredResults& results) {
  const std::string& likeness = results.likeness();
  if (likeness.empty() || transaction.get(results.id())->definition->comments.contains("")) return;
  transaction.edit_definition(results.id(), [&](store::Definition& table) { table.comments[""] = likeness; });
  if (calls.is_by_record) return;
  sql::run(connection.session().user(),
           "INSERT OR IGNORE INTO " + results.table() + " SELECT DISTINCT ON (1) calls." + kKey + ", " +
               kError + ", " + kValue + calls.rows.from() + " calls JOIN " + results.table() +
               " stored ON stored." + kKey + " = " + kRecordKey + " ORDER BY " + kError + " NULLS FIRST");
}

/// Deletes the results that are to be made again, or that no record needs. Returns whether anything is due.
bool forget_outdated(ChainRun& run, const FunctionStep& step, const Calls& calls, const Stage& stage,
                     const StoredResults& results, const OpenedFiles& opened) {
  database::Connection& connection = run.connection();
  Texts again = retry_conditions(run, step, calls, results);
  if (const auto outdated = opened.outdated()) again.push_back(*outdated);
  // Such a result would go on pointing at where the files were.
  for (const std::string& folder : run.former_folders)
    again.push_back("contains(CAST(" + kValue + " AS VARCHAR), " + sql_literal(folder) + ")");
  bool has_work = false;
  connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const auto forget = [&](const std::string& condition) {
      if (transaction.get(results.id())->contents.rows > 0)
        sql::run(connection.session().user(), "DELETE FROM " + results.table() + " WHERE " + condition);
    };
    adopt_results(connection, transaction, calls, results);
    if (!again.empty()) forget("(" + joined(again, " OR ") + ") AND NOT " + is_kept_result(run, calls.rows));
    refresh_due(connection, stage);
    has_work = transaction.find(stage.due_view)->contents.rows > 0;
    if (has_work)
      forget(kKey + " IN (SELECT _deltaic_stored FROM " + sql::qualified(stage.due_view) +
             " WHERE NOT _deltaic_new)");
    if (has_work || opened.outdated()) opened.prune(transaction, results.table());
  });
  return has_work;
}

}  // namespace

Relation apply_function(ChainRun& run, const Relation& input, const FunctionStep& step) {
  database::Connection& connection = run.connection();
  const Calls calls =
      step.kind == Kind::kAgg ? calls_for_groups(connection, input, step) : calls_for_records(input, step);
  check_column_name(step.column);
  // What is not saved needs no identity, which may take long to find.
  const Function::Identity identity = run.is_saved && step.function.identify
                                          ? step.function.identify()
                                          : Function::Identity{step.function.code};
  const bool is_delta = std::ranges::any_of(input.sources, &ReadOptions::delta);
  if (is_delta && !identity.unknown.empty() && run.options.on_warning) {
    run.options.on_warning(run.workspace.dataset().to_string() + ": " + step.column +
                           " runs on every record, since " + identity.unknown);
  }
  const std::string stem = stem_of(run, step, identity.code, calls);
  const LogicalType type = first_type(connection, step);
  const bool reuses = is_delta && run.is_saved && identity.unknown.empty();
  const std::string likeness = reuses ? likeness_of(step, identity, calls, type) : "";
  if (reuses) take_over_results(run, stem, likeness);
  OpenedFiles opened(run.workspace, stem);
  StoredResults results(run.workspace, stem, type, !step.function.type.empty(),
                        is_delta && identity.unknown.empty() && !opened.outdates_all(), likeness);
  Stage stage{.due_query = due_query(calls, results), .due_view = run.workspace.name(stem + "due")};
  const bool has_work = forget_outdated(run, step, calls, stage, results, opened);

  FunctionProgress progress{.name = step.column};
  Assignment assignment{.results = results, .opened = opened};
  connection.read([&](const store::Transaction& transaction) {
    const store::ObjectPtr dataset = transaction.find(run.workspace.dataset());
    progress.reused = transaction.get(results.id())->contents.rows;
    assignment.is_on_trial = has_work && count_failures(transaction, results.id()) == progress.reused;
    assignment.replaces_rows = dataset && dataset->contents.rows > 0 &&
                               std::ranges::count(dataset->definition->dependencies, results.id()) == 0;
  });
  if (has_work) {
    assignment.records = records_query(calls, stage, step.kind == Kind::kAgg, assignment.is_on_trial);
    // What is due for a retry, or for a file that has changed, must not come back from elsewhere.
    if (!opened.outdated() && retry_conditions(run, step, calls, results).empty())
      assignment.likeness = likeness;
    // In another dataset, the same label may stand for another function, and the same record for other
    // values.
    assignment.borrows_from_chains =
        step.function.identify && !calls.is_by_record && run.former_folders.empty();
    assignment.kept = find_kept_results(run, step.column, calls.rows, stage.due_view);
    run_function(connection, step.function, assignment, progress, run.options);
  }
  progress.finished = true;
  if (run.options.on_progress) run.options.on_progress(progress);

  stage.results = results.id();
  stage.due_query = due_query(calls, results);
  stage.failures = failures_query(step, calls, results);
  if (step.function.type.empty() && results.type() == type) stage.untyped_column = step.column;
  run.stages.push_back(std::move(stage));
  return output_of(connection, step, calls, results);
}

void refresh_due(database::Connection& connection, const Stage& stage) {
  write_output(connection, {.name = stage.due_view, .query = stage.due_query, .retention = {.versions = 1}});
}

bool retries_by_result(const ChainRun& run, const ReadOptions& source) {
  return run.function_columns.contains(source.retry_field.substr(0, source.retry_field.find('.')));
}

}  // namespace deltaic::frames::chains
