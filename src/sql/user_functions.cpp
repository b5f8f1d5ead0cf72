#include "sql/user_functions.hpp"

#include <mutex>
#include <numeric>

#include <duckdb/catalog/catalog_entry/scalar_function_catalog_entry.hpp>
#include <duckdb/main/client_context_state.hpp>
#include <duckdb/parser/parsed_data/create_scalar_function_info.hpp>
#include <duckdb/storage/object_cache.hpp>

#include "sql/binding.hpp"
#include "sql/errors.hpp"
#include "sql/session.hpp"
#include "sql/unfoldable_call.hpp"
#include "store/catalog/column_types.hpp"
#include "store/files/record.hpp"

namespace deltaic::sql {
namespace {

constexpr const char* kAnswerKey = "deltaic_answer";

struct FunctionList final : duckdb::ObjectCacheEntry {
  struct Owned {
    const Session* owner;
    UserFunctionPtr function;
  };

  static duckdb::shared_ptr<FunctionList> of(duckdb::ClientContext& context) {
    return duckdb::ObjectCache::GetObjectCache(context).GetOrCreate<FunctionList>(ObjectType());
  }
  // NOLINTNEXTLINE(readability-identifier-naming): DuckDB asks for this name.
  static std::string ObjectType() { return "deltaic_functions"; }
  std::string GetObjectType() override { return ObjectType(); }
  duckdb::optional_idx GetEstimatedCacheMemory() const override { return {}; }

  std::mutex mutex;
  /// The last of each name counts.
  duckdb::case_insensitive_map_t<std::vector<Owned>> by_name;
};

struct CalledFunction final : duckdb::ScalarFunctionInfo {
  explicit CalledFunction(UserFunctionPtr called) : function(std::move(called)) {}
  UserFunctionPtr function;
};

struct Answering final : duckdb::ClientContextState {
  AnswerScope::Answer answer;
};

void call_from_duckdb(const UserFunction& function, duckdb::DataChunk& arguments,
                      duckdb::ClientContext& context, duckdb::Vector& results) {
  if (const auto scope = context.registered_state->Get<Answering>(kAnswerKey))
    return scope->answer(function, arguments, results);
  const std::vector<duckdb::sel_t> rows = rows_without_null(arguments);
  UserFunction::Outcomes outcomes(function.result, rows.size());
  const Session* session = Session::showing(context);
  run_function_on(function, arguments, rows, outcomes,
                  session != nullptr ? &session->transaction().client() : nullptr);
  duckdb::SelectionVector places(arguments.size());
  std::fill_n(places.data(), arguments.size(), rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) places.set_index(rows[i], i);
  results.Slice(outcomes.values, places, arguments.size());
}

/// DuckDB's binder would make a call on constants itself, each time that it binds a view.
duckdb::unique_ptr<duckdb::Expression> keep_from_folding(duckdb::FunctionBindExpressionInput& input) {
  const auto is_constant = [](const auto& argument) { return argument->IsFoldable(); };
  if (BindingScope::of(input.context) == nullptr || !std::ranges::all_of(input.children, is_constant))
    return nullptr;
  return unfoldable_call(input);
}

}  // namespace

UserFunction::Outcomes::Outcomes(const duckdb::LogicalType& type, std::size_t rows)
    : values(type, rows + 1), is_done(rows) {
  duckdb::FlatVector::SetSize(values, rows + 1);
  for (std::size_t row = 0; row <= rows; ++row) duckdb::FlatVector::SetNull(values, row, true);
}

std::string UserFunction::signature() const {
  store::RecordWriter out;
  out.list(parameters,
           [](store::RecordWriter& item, const auto& type) { item.bytes(store::serialize_type(type)); });
  out.bytes(store::serialize_type(result));
  out.bytes(code);
  return out.finish();
}

void add_function(const Session& owner, UserFunctionPtr function) {
  const auto list = FunctionList::of(owner.context());
  const std::lock_guard lock(list->mutex);
  auto& named = list->by_name[function->name];
  std::erase_if(named, [&](const FunctionList::Owned& known) { return known.owner == &owner; });
  named.push_back({&owner, std::move(function)});
}

void remove_functions(const Session& owner) {
  const auto list = FunctionList::of(owner.context());
  const std::lock_guard lock(list->mutex);
  for (auto& [name, named] : list->by_name)
    std::erase_if(named, [&](const FunctionList::Owned& known) { return known.owner == &owner; });
}

std::vector<UserFunctionPtr> all_functions(duckdb::ClientContext& context) {
  const auto list = FunctionList::of(context);
  const std::lock_guard lock(list->mutex);
  std::vector<UserFunctionPtr> all;
  for (const auto& [name, named] : list->by_name) {
    if (!named.empty()) all.push_back(named.back().function);
  }
  return all;
}

UserFunctionPtr identify_again(duckdb::ClientContext& context, const UserFunctionPtr& function) {
  if (!function->identify) return function;
  const auto present = std::make_shared<UserFunction>(*function);
  function->identify(*present);
  if (present->code == function->code) return function;
  const auto list = FunctionList::of(context);
  const std::lock_guard lock(list->mutex);
  for (FunctionList::Owned& known : list->by_name[function->name]) {
    if (known.function == function) known.function = present;
  }
  return present;
}

UserFunctionPtr find_function(duckdb::ClientContext& context, const store::Transaction& transaction,
                              const std::string& name) {
  {
    const auto list = FunctionList::of(context);
    const std::lock_guard lock(list->mutex);
    const auto named = list->by_name.find(name);
    if (named != list->by_name.end() && !named->second.empty()) return named->second.back().function;
  }
  const std::string signature = transaction.note(function_note(name));
  if (signature.empty()) return nullptr;
  store::RecordReader in(signature);
  const auto parameters =
      in.list([](store::RecordReader& item) { return store::deserialize_type(item.bytes()); });
  return std::make_shared<const UserFunction>(UserFunction{
      name, {parameters.begin(), parameters.end()}, store::deserialize_type(in.bytes()), in.text()});
}

std::string function_note(const std::string& name) { return "function " + duckdb::StringUtil::Lower(name); }

std::shared_ptr<duckdb::CatalogEntry> make_function_entry(duckdb::SchemaCatalogEntry& schema,
                                                          const UserFunctionPtr& function) {
  duckdb::ScalarFunction scalar(
      duckdb::Identifier(function->name), function->parameters, function->result,
      [function](duckdb::DataChunk& arguments, duckdb::ExpressionState& state, duckdb::Vector& results) {
        called_by_duckdb([&] { call_from_duckdb(*function, arguments, state.GetContext(), results); });
      });
  // A volatile function's alias could not be used again.
  scalar.SetStability(duckdb::FunctionStability::CONSISTENT_WITHIN_QUERY);
  scalar.SetFallible();
  scalar.SetBindExpressionCallback(keep_from_folding);
  scalar.SetExtraFunctionInfo<CalledFunction>(function);
  duckdb::CreateScalarFunctionInfo info(std::move(scalar));
  return std::make_shared<duckdb::ScalarFunctionCatalogEntry>(schema.catalog, schema, info);
}

UserFunctionPtr function_called_by(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() != duckdb::ExpressionClass::BOUND_FUNCTION) return nullptr;
  const auto* called = dynamic_cast<const CalledFunction*>(
      expression.Cast<duckdb::BoundFunctionExpression>().Function().GetFunctionInfo().get());
  return called != nullptr ? called->function : nullptr;
}

std::vector<duckdb::sel_t> rows_without_null(const duckdb::DataChunk& rows) {
  std::vector<duckdb::sel_t> found(rows.size());
  std::iota(found.begin(), found.end(), 0);
  for (const duckdb::Vector& column : rows.data) {
    duckdb::UnifiedVectorFormat format;
    column.ToUnifiedFormat(format);
    std::erase_if(found,
                  [&](duckdb::sel_t row) { return !format.validity.RowIsValid(format.sel->get_index(row)); });
  }
  return found;
}

void run_function_on(const UserFunction& function, const duckdb::DataChunk& arguments,
                     std::vector<duckdb::sel_t> rows, UserFunction::Outcomes& outcomes,
                     const store::Client* client) {
  if (rows.empty()) return;
  if (!function.run)
    throw QueryError("this process does not have the function " + function.name +
                     "; add it with create_function");
  duckdb::DataChunk chosen;
  for (const duckdb::Vector& column : arguments.data)
    chosen.data.emplace_back(column, duckdb::SelectionVector(rows.data(), rows.size()), rows.size());
  chosen.SetCardinalityUnsafe(rows.size());
  function.run(chosen, outcomes, client);
}

AnswerScope::AnswerScope(duckdb::ClientContext& context, Answer answer) : context_(context) {
  context.registered_state->GetOrCreate<Answering>(kAnswerKey)->answer = std::move(answer);
}

AnswerScope::~AnswerScope() { context_.registered_state->Remove(kAnswerKey); }

}  // namespace deltaic::sql
