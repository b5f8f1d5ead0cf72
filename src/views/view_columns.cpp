#include "views/view_columns.hpp"

#include "deltaic/error.hpp"
#include "store/catalog/column_types.hpp"
#include "store/rows/exact_cast.hpp"

namespace deltaic::views {
namespace {

using store::Transaction;

/// A sink must take back the rows that it has written, which it can if the new types hold them.
bool can_keep_rows_for_sinks(const Transaction& transaction, const store::Object& view,
                             const std::vector<store::Column>& columns) {
  const auto is_sink = [](const store::ObjectPtr& reader) {
    return reader->category() == store::Category::kSink;
  };
  const auto& old = view.definition->columns;
  if (columns.size() < old.size() || std::ranges::none_of(transaction.readers_of(view.id), is_sink))
    return false;
  for (std::size_t i = 0; i < old.size(); ++i) {
    if (columns[i].name != old[i].name || !store::values_fit(transaction, view, i, columns[i].type))
      return false;
  }
  return true;
}

}  // namespace

std::vector<store::Column> renamed(std::vector<store::Column> columns,
                                   const std::vector<std::string>& aliases) {
  if (aliases.size() > columns.size()) {
    throw QueryError("the definition names " + std::to_string(aliases.size()) +
                     " columns, but its query gives " + std::to_string(columns.size()));
  }
  for (std::size_t i = 0; i < aliases.size(); ++i) columns[i].name = aliases[i];
  duckdb::identifier_set_t names;
  for (const store::Column& column : columns) {
    if (!names.emplace(column.name).second)
      throw QueryError("the query has two columns named " + column.name);
  }
  return columns;
}

std::vector<store::Column> columns_of(const ViewProgram& program, const store::Object& view) {
  std::vector<std::string> aliases;
  for (std::size_t i = 0; i < program.notes.named_columns; ++i)
    aliases.push_back(view.definition->columns[i].name);
  return renamed(program.columns, aliases);
}

void change_columns(Transaction& transaction, const store::Object& view, std::vector<store::Column> columns,
                    bool follows_input) {
  const auto& old = view.definition->columns;
  for (std::size_t i = 0; view.kind().is_append_only() && i < old.size(); ++i) {
    const auto holds = [&](const duckdb::LogicalType& type) {
      if (store::widens(old[i].type, type)) return true;
      return follows_input &&
             (store::are_alike(old[i].type, type) ? store::values_fit : store::has_no_values_yet)(
                 transaction, view, i, type);
    };
    if (i < columns.size() && columns[i].name == old[i].name &&
        (columns[i].type == old[i].type || holds(columns[i].type)))
      continue;
    throw ConflictError(view.name() + " is insert-only, so it must keep its column " + old[i].name + " " +
                        old[i].type.ToString() + "; drop it first, or choose another name");
  }
  if (columns == old) return;
  const bool keeps_rows = view.kind().is_append_only() || can_keep_rows_for_sinks(transaction, view, columns);
  transaction.set_columns(view.id, std::move(columns), keeps_rows);
  show_rearranged_columns(transaction, view);
}

void show_rearranged_columns(Transaction& transaction, const store::Object& before) {
  const store::ObjectPtr after = transaction.get(before.id);
  const std::vector<store::Column>& old = before.definition->columns;
  if (std::ranges::mismatch(old, after->definition->columns, {}, &store::Column::name, &store::Column::name)
          .in1 == old.end())
    return;
  for (const store::ObjectPtr& reader : transaction.readers_of(before.id)) {
    if (reader->category() != store::Category::kMaterializedView) continue;
    ViewNotes notes = ViewNotes::decode(reader->definition->plan_notes);
    const auto input = notes.inputs.find(before.id);
    if (input == notes.inputs.end()) continue;
    input->second.columns = after->contents.layout().ids.back() + 1;
    transaction.edit_definition(
        reader->id, [&](store::Definition& definition) { definition.plan_notes = notes.encode(); });
  }
}

}  // namespace deltaic::views
