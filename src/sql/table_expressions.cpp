#include "sql/table_expressions.hpp"

#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/parser.hpp>
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/expression/list.hpp>
#include <duckdb/planner/expression_binder/constant_binder.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include "deltaic/error.hpp"
#include "sql/binding.hpp"
#include "sql/clock_watch.hpp"
#include "sql/session.hpp"
#include "store/rows/row_index.hpp"

namespace deltaic::sql {
namespace {

/// Calls `visit` with each reference that is to one of the table's columns, without the table's name before
/// it.
duckdb::unique_ptr<duckdb::ParsedExpression> visit_columns(
    duckdb::ClientContext& context, const std::string& sql, const store::Definition& table,
    const std::function<void(std::size_t, duckdb::Identifier&)>& visit) {
  auto parsed = duckdb::Parser(context).ParseSingleExpression(sql);
  duckdb::ParsedExpressionIterator::VisitExpressionMutable<duckdb::ColumnRefExpression>(
      *parsed, [&](duckdb::ColumnRefExpression& reference) {
        auto& path = reference.ColumnNamesMutable();
        if (path.size() > 1 && path[0] == table.name.name && table.find_column(path[1].GetIdentifierName()))
          path.erase(path.begin());
        if (const auto column = table.find_column(path[0].GetIdentifierName())) visit(*column, path[0]);
      });
  return parsed;
}

/// A value with a time zone is taken apart by the zone of the connection.
bool reads_time_zone(const duckdb::Expression& expression) {
  bool reads = false;
  duckdb::ExpressionIterator::EnumerateChildren(expression, [&](const duckdb::Expression& child) {
    reads |= child.GetReturnType().id() == duckdb::LogicalTypeId::TIMESTAMP_TZ ||
             expression.GetReturnType().id() == duckdb::LogicalTypeId::TIMESTAMP_TZ || reads_time_zone(child);
  });
  return reads;
}

void refer_by_place(duckdb::unique_ptr<duckdb::Expression>& expression) {
  if (expression->GetExpressionClass() != duckdb::ExpressionClass::BOUND_COLUMN_REF)
    return duckdb::ExpressionIterator::EnumerateChildren(*expression, refer_by_place);
  expression = duckdb::make_uniq<duckdb::BoundReferenceExpression>(
      expression->GetReturnType(),
      expression->Cast<duckdb::BoundColumnRefExpression>().Binding().column_index);
}

}  // namespace

duckdb::unique_ptr<duckdb::Expression> bind_over(duckdb::ClientContext& context, const std::string& sql,
                                                 const store::Definition& table,
                                                 std::span<const std::size_t> columns) {
  duckdb::vector<duckdb::Identifier> names;
  Types types;
  for (const std::size_t column : columns) {
    names.emplace_back(table.columns[column].name);
    types.push_back(table.columns[column].type);
  }
  const auto binder = duckdb::Binder::CreateBinder(context);
  binder->bind_context.AddGenericBinding(binder->GenerateTableIndex(), duckdb::Identifier(table.name.name),
                                         names, types);
  auto parsed = duckdb::Parser(context).ParseSingleExpression(sql);
  auto bound = duckdb::ExpressionBinder(*binder, context).Bind(parsed);
  refer_by_place(bound);
  return bound;
}

std::vector<std::size_t> columns_in(duckdb::ClientContext& context, const std::string& sql,
                                    const store::Definition& table) {
  std::set<std::size_t> columns;
  visit_columns(context, sql, table,
                [&](std::size_t column, const duckdb::Identifier&) { columns.insert(column); });
  return {columns.begin(), columns.end()};
}

std::string with_column_renamed(duckdb::ClientContext& context, const std::string& sql,
                                const store::Definition& table, std::optional<std::size_t> column,
                                const std::string& name) {
  const auto rename = [&](std::size_t own, duckdb::Identifier& written) {
    if (own == column) written = duckdb::Identifier(name);
  };
  return visit_columns(context, sql, table, rename)->ToString();
}

const char* why_it_varies(duckdb::ClientContext& context, const std::string& sql,
                          const store::Definition& table, const duckdb::LogicalType* cast_to) {
  const ClockWatch clock(ClockWatch::Calls::kPlain);
  auto bound = bind_over(context, sql, table, columns_in(context, sql, table));
  if (cast_to != nullptr)
    bound = duckdb::BoundCastExpression::AddCastToType(context, std::move(bound), *cast_to);
  if (!bound->IsConsistent() || clock.seen()) return "its value can change";
  return reads_time_zone(*bound) ? "it depends on the time zone" : nullptr;
}

std::vector<store::ObjectId> dependencies_of(duckdb::ClientContext& context, const store::Definition& table) {
  for (const std::string& check : table.checks)
    bind_over(context, check, table, columns_in(context, check, table));
  std::set<store::ObjectId> found;
  for (const store::Column& column : table.columns) {
    const BindingScope scope(context);
    if (column.is_generated()) {
      // A query computes it, and a change has it stored. The two must agree.
      if (const char* flaw = why_it_varies(context, column.generated_sql, table, &column.type))
        throw QueryError(table.name.to_string() + ": " + column.name + " cannot be generated, as " + flaw +
                         "; give it a DEFAULT, or compute it in a view");
    } else if (!column.default_sql.empty()) {
      auto parsed = duckdb::Parser(context).ParseSingleExpression(column.default_sql);
      duckdb::ConstantBinder(*duckdb::Binder::CreateBinder(context), context, "A default").Bind(parsed);
    }
    for (const store::ObjectId id : scope.objects()) {
      const store::Kind& kind = transaction_of(context).get(id)->kind();
      if (column.is_generated() ? kind.is<store::Macro>() : kind.is<store::Sequence>()) found.insert(id);
    }
  }
  return {found.begin(), found.end()};
}

void note_functions_of(duckdb::ClientContext& context, const store::Definition& table) {
  const BindingScope scope(context);
  dependencies_of(context, table);
  store::Transaction& transaction = transaction_of(context);
  for (const auto& [name, function] : scope.functions()) {
    // A note that differs is how a refresh learns that the code has changed.
    if (transaction.note(function_note(name)).empty())
      transaction.set_note(function_note(name), function->signature());
  }
}

const store::Column* generated_from(duckdb::ClientContext& context, const store::Definition& table,
                                    std::size_t column) {
  const auto found = std::ranges::find_if(table.columns, [&](const store::Column& other) {
    return other.is_generated() &&
           std::ranges::binary_search(columns_in(context, other.generated_sql, table), column);
  });
  return found != table.columns.end() ? &*found : nullptr;
}

store::KeyFunction bind_key(Session& session, const store::Object& table, const store::IndexKey& key) {
  struct Bound {
    std::unique_ptr<duckdb::Connection> connection;
    Expressions parts;
    std::optional<Evaluator> evaluator;
  };
  const auto bound = std::make_shared<Bound>();
  bound->connection = session.connect();
  duckdb::ClientContext& context = *bound->connection->context;
  context.RunFunctionInTransaction([&] {
    for (const std::string& sql : key.expressions)
      bound->parts.push_back(bind_over(context, sql, *table.definition, store::columns_of(table, key)));
    bound->evaluator.emplace(context, bound->parts);
  });
  return [bound](duckdb::DataChunk& rows) -> duckdb::DataChunk& { return bound->evaluator.value()(rows); };
}

}  // namespace deltaic::sql
