// Creating and replacing views.
#include <duckdb/parser/parser.hpp>

#include "plan/continuity.hpp"
#include "store/rows/row_index.hpp"
#include "store/rows/row_writer.hpp"
#include "views/cut_views.hpp"
#include "views/irreplaceable.hpp"
#include "views/view_columns.hpp"
#include "views/views.hpp"

namespace deltaic::views {
namespace {

using store::ObjectId;
using store::Transaction;

/// Whether two queries differ only in spacing, comments and the case of keywords.
bool same_query(duckdb::ClientContext& context, const std::string& first, const std::string& second) {
  const auto normal = [&](const std::string& query) {
    duckdb::Parser parser(context);
    parser.ParseQuery(query);
    return parser.statements.size() == 1 ? parser.statements[0]->ToString() : query;
  };
  return first == second || normal(first) == normal(second);
}

std::vector<std::size_t> key_columns(const std::vector<store::Column>& columns,
                                     const std::vector<std::string>& key) {
  std::vector<std::size_t> numbers;
  for (const std::string& name : key) {
    const std::size_t number = std::ranges::find(columns, name, &store::Column::name) - columns.begin();
    if (std::ranges::count(numbers, number) > 0) throw QueryError("the key names " + name + " twice");
    numbers.push_back(number);
  }
  return numbers;
}

/// What a continuous table has written is told by its watermark, which is a value of its time column.
void check_time_column(const store::Object& table, const std::string& time, const plan::Continuity& next) {
  const std::string& old = table.kind().timing().event_time;
  if (old == time || (old.empty() && !next.holds_rows)) return;
  throw ConflictError(table.name() +
                      (old.empty()
                           ? " has no time column at which a query that holds rows back could take over"
                           : " must keep " + old + " as its first column that follows event time") +
                      "; drop it first, or choose another name");
}

/// An index follows its columns by name, and goes with one that is lost. A check must not end so.
void check_unique_indexes(const store::Object& view, const std::vector<store::Column>& columns) {
  const store::Definition next{.columns = columns};
  for (const store::DeclaredIndex& index : view.definition->indexes) {
    for (const std::size_t column : index.columns) {
      const std::string& name = view.definition->columns[column].name;
      if (index.is_unique && !next.find_column(name))
        throw ConflictError(view.name() + " must keep its column " + name + ", as the unique index " +
                            index.name + " is on it; drop that first");
    }
  }
}

}  // namespace

std::optional<std::string> Views::create(Transaction& transaction,
                                         const sql::CreateMaterializedView& statement,
                                         const std::string& ordered_stream) try {
  const store::ObjectPtr existing = transaction.find(statement.name);
  if (existing && statement.if_not_exists) return std::nullopt;
  if (existing && existing->category() != store::Category::kMaterializedView) {
    throw QueryError(existing->name() + " already exists as a " + existing->kind().name() +
                     "; drop it first, or choose another name");
  }
  store::Kind kind = statement.kind;
  duckdb::ClientContext& user = user_context();
  plan::Choices choices = existing ? choices_to_stay(transaction, *existing) : plan::Choices();
  choices.ends_at_head |= !statement.key.empty() && transaction.member().is_head();
  const ViewNotes notes{.settings = settings_of(user),
                        .choices = choices,
                        .named_columns = statement.column_aliases.size(),
                        .ordered_stream = ordered_stream};
  for (const sql::UserFunctionPtr& function : sql::all_functions(user)) sql::identify_again(user, function);
  notice_functions(transaction, false);
  auto program = compile(transaction, statement.query, notes, kind);
  std::vector<store::Column> columns = renamed(program->columns, statement.column_aliases);
  if (const auto keyed = existing ? notes_with_its_key(*existing, *program, columns) : std::nullopt)
    program = compile(transaction, statement.query, *keyed, kind);

  if (program->continuity && program->continuity->time_output)
    kind.own_timing()->event_time = columns[*program->continuity->time_output].name;
  const std::vector<std::size_t> key = key_columns(columns, statement.key);
  const store::ObjectPtr passing = passing_input(transaction, program->inputs);
  if (passing && !program->explanation.incremental) {
    throw QueryError(statement.name.to_string() + " needs all rows at each refresh, but " + passing->name() +
                     " does not keep them: " + program->explanation.reasons);
  }
  const bool lacks_rows = !existing && passing && passing->contents.timeline.has_dropped_rows;
  if (lacks_rows && !kind.is_append_only()) {
    throw QueryError(statement.name.to_string() + " would lack the rows that " + passing->name() +
                     " has dropped already; read its input again as another source");
  }

  ObjectId view = 0;
  if (existing) {
    view = existing->id;
    const store::Definition& old = *existing->definition;
    if (std::string_view(old.kind.name()) != kind.name()) {
      throw QueryError(existing->name() + " already exists as a " + existing->kind().name() +
                       "; drop it first, or choose another name");
    }
    if (old.kind.is_append_only() != kind.is_append_only()) {
      throw QueryError(existing->name() + (old.kind.is_append_only() ? " is" : " is not") +
                       " insert-only; drop it first, or choose another name");
    }
    const bool same_rows = old.columns == columns && old.primary_key == key &&
                           old.kind.enriched_input() == kind.enriched_input() &&
                           old.kind.refreshing().range == kind.refreshing().range &&
                           old.kind.refreshing().ivm == kind.refreshing().ivm &&
                           same_query(user, old.sql, statement.query);
    if (same_rows && old.kind == kind) return std::nullopt;
    if (!statement.or_replace) {
      throw QueryError(existing->name() + " already exists with another definition; use CREATE OR REPLACE");
    }
    if (program->dependencies.contains(view)) throw QueryError(existing->name() + " cannot read itself");
    if (program->continuity) check_time_column(*existing, kind.timing().event_time, *program->continuity);
    transaction.edit_definition(view, [&](store::Definition& definition) {
      definition.kind = kind;
      definition.sql = statement.query;
    });
    if (same_rows) return std::nullopt;
    check_unique_indexes(*existing, columns);
    // The old rows need not fit a new key.
    if (old.primary_key != key) store::change_key(transaction, view, {});
    refuse_rebuild_without_rows(transaction, *existing, *program, "its query has changed");
    change_columns(transaction, *existing, std::move(columns), false);
  } else {
    view = transaction.create({.kind = kind,
                               .name = statement.name,
                               .columns = std::move(columns),
                               .primary_key = key,
                               .sql = statement.query});
  }
  adopt(transaction, view, program);
  const auto start = std::chrono::steady_clock::now();
  const RefreshReport built = advance(transaction, view, *program, Start::kFirstRows);
  transaction.log_refresh({statement.name.to_string(), to_string(Strategy::kFull),
                           existing ? "its query has changed" : "it was created", built.rows_in,
                           built.rows_out,
                           std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()});
  store::change_key(transaction, view, key);
  if (lacks_rows)
    return statement.name.to_string() + " starts after the rows that " + passing->name() + " has dropped";
  for (const sql::UserFunctionPtr& function : program->functions) {
    if (!function->unknown.empty())
      return statement.name.to_string() + " calls " + function->name +
             " on every row again whenever that is created, since " + function->unknown;
  }
  if (program->explanation.incremental || !kind.refreshing().ivm) return std::nullopt;
  return statement.name.to_string() +
         " recomputes a part from whole inputs at each refresh: " + program->explanation.reasons;
} catch (const plan::NotContinuous& obstacle) {
  throw QueryError(statement.name.to_string() + " cannot be a continuous table: " + obstacle.what());
}

}  // namespace deltaic::views
