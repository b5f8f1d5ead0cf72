#include "frames/compiler/output.hpp"

#include "database/refresh.hpp"
#include "database/step_inputs.hpp"
#include "database/writes.hpp"
#include "plan/volatility.hpp"
#include "sql/clock_watch.hpp"

namespace deltaic::frames {
namespace {

[[noreturn]] void refuse_function(const std::string& name) {
  throw QueryError(name + "() can give another value on each refresh; store its value in a table instead");
}

void refuse_volatile(duckdb::LogicalOperator& node) {
  if (const auto function = plan::volatile_function_in(node, {.user_functions = true}))
    refuse_function(*function);
  for (const auto& child : node.children) refuse_volatile(*child);
}

views::QueryShape bind_for_view(database::Connection& connection, const std::string& query) {
  const sql::ClockWatch clock(sql::ClockWatch::Calls::kPlain);
  auto shape = views::bind_query(connection.session().user(), query, refuse_volatile);
  if (clock.seen()) refuse_function(*clock.seen());
  return shape;
}

/// A pipeline builds the same chains on every run, and binding them costs as much as a small refresh.
class KnownShapes final : public duckdb::ClientContextState {
 public:
  const views::QueryShape& of(database::Connection& connection, const store::Transaction& transaction,
                              const std::string& query) {
    const auto is_current = [&](const store::ObjectId id, const Definition& definition) {
      const auto object = transaction.find(id);
      return object && object->definition == definition;
    };
    const auto known = known_.find(query);
    if (known != known_.end() &&
        std::ranges::equal(known->second.shape.objects, known->second.definitions, is_current)) {
      return known->second.shape;
    }
    Known bound{bind_for_view(connection, query)};
    for (const auto id : bound.shape.objects) bound.definitions.push_back(transaction.get(id)->definition);
    if (known_.size() >= kMostQueries) known_.clear();
    return known_.insert_or_assign(query, std::move(bound)).first->second.shape;
  }

 private:
  using Definition = std::shared_ptr<const store::Definition>;
  static constexpr std::size_t kMostQueries = 1024;

  struct Known {
    views::QueryShape shape;
    /// Of `shape.objects`, when the query was bound.
    std::vector<Definition> definitions;
  };

  std::map<std::string, Known> known_;
};

bool is_defined_as(const store::Definition& view, const sql::CreateMaterializedView& statement) {
  const auto column_name = [&](std::size_t column) { return view.columns[column].name; };
  return view.sql == statement.query && view.kind == statement.kind &&
         std::ranges::equal(view.primary_key, statement.key, {}, column_name);
}

void define(database::Connection& connection, store::Transaction& transaction,
            const sql::CreateMaterializedView& statement) {
  // An insert-only view must not start from rows that are about to change.
  for (const auto id : describe(connection, statement.query).objects) {
    const auto input = transaction.get(id);
    if (transaction.is_stale(*input)) database::refresh(connection, input->definition->name, false);
  }
  connection.views().create(transaction, statement);
}

}  // namespace

store::ObjectPtr find_object(database::Connection& connection, const store::Name& name) {
  store::ObjectPtr object;
  connection.read([&](const store::Transaction& transaction) { object = transaction.find(name); });
  return object;
}

views::QueryShape describe(database::Connection& connection, const std::string& query) {
  views::QueryShape shape;
  std::optional<std::string> mistake;
  connection.read([&](const store::Transaction& transaction) {
    try {
      shape = connection.context()
                  .registered_state->GetOrCreate<KnownShapes>("deltaic_known_shapes")
                  ->of(connection, transaction, query);
    } catch (const QueryError& error) {
      mistake = error.what();
    }
  });
  // The line that DuckDB would quote is of the generated SQL, which the user has not seen.
  if (mistake) throw QueryError(mistake->substr(0, mistake->find("\n\nLINE")));
  for (const auto id : shape.objects) database::StepInputs::note_read(connection.context(), id);
  return shape;
}

bool write_output(database::Connection& connection, const Output& output) {
  bool changed = false;
  connection.run(database::Connection::Intent::kWrites, [&](store::Transaction& transaction) {
    const auto before = transaction.find(output.name);
    sql::CreateMaterializedView statement{.name = output.name,
                                          .or_replace = true,
                                          .kind = output.kind,
                                          .query = output.query,
                                          .key = output.key};
    if (before) {
      *statement.kind.own_history() = before->kind().history();
      statement.kind.own_refreshing()->on_commit = before->kind().refreshing().on_commit;
    }
    if (!before || !is_defined_as(*before->definition, statement)) define(connection, transaction, statement);
    const auto id = transaction.find(output.name)->id;
    database::set_retention(transaction, id, output.retention);
    database::refresh(connection, output.name, false);
    changed =
        transaction.get(id)->contents.position != (before ? before->contents.position : store::Position{});
    database::StepInputs::note_write(connection.context(), id);
  });
  return changed;
}

}  // namespace deltaic::frames
