#include "views/readers.hpp"

#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/planner/binder.hpp>

#include "sql/binding.hpp"
#include "store/rows/event_time.hpp"
#include "views/view_notes.hpp"

namespace deltaic::views {
namespace {

using store::Category;
using store::ObjectId;

class ViewOrder {
 public:
  explicit ViewOrder(const store::Transaction& transaction) : transaction_(transaction) {}

  void visit(ObjectId id) {
    const store::ObjectPtr view = transaction_.find(id);
    if (!view || view->category() != Category::kMaterializedView) return;
    const auto [state, is_new] = is_done_.emplace(id, false);
    if (!is_new && !state->second)
      throw ConflictError("the materialized view " + view->name() + " would read itself");
    if (!is_new) return;
    for (const ObjectId input : view->definition->dependencies) visit(input);
    state->second = true;
    order_.push_back(id);
  }

  std::vector<ObjectId> finish() { return std::move(order_); }

 private:
  const store::Transaction& transaction_;
  std::map<ObjectId, bool> is_done_;
  std::vector<ObjectId> order_;
};

/// A view that called the function now calls the macro.
void find_new_readers(sql::Session& session, store::Transaction& transaction, ObjectId macro) {
  for (const auto& [id, view] : transaction.objects()) {
    if (view->category() != Category::kMaterializedView ||
        std::ranges::count(view->definition->dependencies, macro) > 0)
      continue;
    bind_again(session, transaction, *transaction.get(id));
    if (std::ranges::count(transaction.get(id)->definition->dependencies, macro) > 0)
      transaction.edit_progress(id, [](store::Progress& progress) { progress.fingerprint = 0; });
  }
}

void check_on_commit(const store::Transaction& transaction, const store::Object& view) {
  if (!view.kind().refreshing().on_commit) return;
  for (const ObjectId id : view.definition->dependencies) {
    const store::ObjectPtr input = transaction.get(id);
    if (input->category() == Category::kMaterializedView && !input->kind().refreshing().on_commit) {
      throw ConflictError(view.name() + " has refresh = 'on_commit', so " + input->name() +
                          ", which it reads, must have that too");
    }
  }
}

}  // namespace

bool is_built_in(sql::Session& session, const std::string& function) {
  const auto connection = session.connect();
  duckdb::ClientContext& context = *connection->context;
  bool found = false;
  context.RunFunctionInTransaction([&] {
    duckdb::SchemaCatalogEntry& built_in = duckdb::Catalog::GetSystemCatalog(context).GetSchema(
        context, duckdb::Identifier(store::kDefaultSchema));
    for (const auto type :
         {duckdb::CatalogType::SCALAR_FUNCTION_ENTRY, duckdb::CatalogType::TABLE_FUNCTION_ENTRY})
      found |= built_in.GetEntry(built_in.GetCatalogTransaction(context), type,
                                 duckdb::Identifier(function)) != nullptr;
  });
  return found;
}

std::vector<ObjectId> views_in_order(const store::Transaction& transaction, std::span<const ObjectId> roots) {
  ViewOrder order(transaction);
  for (const ObjectId root : roots) order.visit(root);
  return order.finish();
}

std::set<ObjectId> affected_since(const store::Transaction& transaction, const store::Snapshot& before) {
  const store::Transaction::Savepoint after = transaction.savepoint();
  std::vector<ObjectId> changed;
  after->objects.for_each_change(
      before.objects, [&](const store::ObjectPtr& old, const store::ObjectPtr& now) {
        if (now && (!old || old->definition != now->definition ||
                    (old->progress.fingerprint != 0 && now->progress.fingerprint == 0)))
          changed.push_back(now->id);
      });
  return after->objects.downstream_of(std::move(changed));
}

void bind_again(sql::Session& session, store::Transaction& transaction, const store::Object& view) {
  QueryShape shape;
  try {
    const auto connection = session.connect();
    const SettingsScope settings(*connection, ViewNotes::decode(view.definition->plan_notes).settings);
    shape = bind_query(*connection, view.definition->sql);
  } catch (const QueryError& error) {
    throw ConflictError("this change would break the " + std::string(view.kind().name()) + " " + view.name() +
                        "; drop or replace that first. " + error.what());
  }
  transaction.edit_definition(
      view.id, [&](store::Definition& definition) { definition.dependencies = shape.objects; });
}

void check_readers(sql::Session& session, store::Transaction& transaction, const store::Snapshot& before) {
  const store::Transaction::Savepoint after = transaction.savepoint();
  const auto is_redefined = [&](ObjectId id) {
    const store::ObjectPtr old = before.objects.find(id);
    const store::ObjectPtr now = after->objects.find(id);
    return !old || !now || old->definition != now->definition;
  };
  std::vector<ObjectId> views;
  for (const ObjectId id : affected_since(transaction, before)) {
    const store::ObjectPtr object = transaction.get(id);
    if (is_redefined(id)) store::check_time_options(*object->definition);
    if (object->category() == Category::kMaterializedView) views.push_back(id);
    if (object->kind().is<store::Macro>() && !before.objects.contains(id) &&
        is_built_in(session, object->definition->name.name))
      find_new_readers(session, transaction, id);
  }

  for (const ObjectId id : views) {
    const store::ObjectPtr view = transaction.get(id);
    if (view->progress.fingerprint == 0 &&
        std::ranges::any_of(view->definition->dependencies, is_redefined)) {
      bind_again(session, transaction, *view);
    }
  }
  for (const ObjectId id : views_in_order(transaction, views))
    check_on_commit(transaction, *transaction.get(id));
}

bool has_lost_its_plan(const store::Transaction& transaction, ObjectId view, const store::Snapshot& before) {
  const store::ObjectPtr now = transaction.get(view);
  const auto old = before.objects.find(view);
  if (now->progress.fingerprint != 0) return false;
  return !old || old->progress.fingerprint != 0 ||
         std::ranges::any_of(now->definition->dependencies, [&](ObjectId id) {
           return !before.objects.contains(id) ||
                  before.objects.find(id)->definition != transaction.get(id)->definition;
         });
}

QueryShape bind_query(duckdb::Connection& connection, const std::string& query,
                      void (*inspect)(duckdb::LogicalOperator&)) {
  QueryShape shape;
  duckdb::ClientContext& context = *connection.context;
  try {
    const auto statements = connection.ExtractStatements(query);
    const sql::BindingScope scope(context);
    // An error that left the callback would abort DuckDB's open transaction.
    std::exception_ptr failure;
    context.RunFunctionInTransaction([&] {
      try {
        duckdb::BoundStatement bound = duckdb::Binder::CreateBinder(context)->Bind(*statements.front());
        for (const duckdb::Identifier& name : bound.names) shape.names.push_back(name.GetIdentifierName());
        shape.types = bound.types;
        if (inspect != nullptr) inspect(*bound.plan);
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
    shape.objects = scope.objects();
  } catch (...) {
    sql::rethrow_pointing_into(query);
  }
  return shape;
}

}  // namespace deltaic::views
