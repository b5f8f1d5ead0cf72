#include "wire/catalog/pg_catalog.hpp"

#include <duckdb/catalog/catalog_entry/schema_catalog_entry.hpp>
#include <duckdb/parser/parsed_data/create_macro_info.hpp>
#include <duckdb/parser/parsed_data/create_schema_info.hpp>
#include <duckdb/parser/parsed_data/create_view_info.hpp>
#include <duckdb/parser/statement/create_statement.hpp>

#include "catalog_files.hpp"
#include "sql/table_functions.hpp"
#include "wire/protocol/refusal.hpp"

namespace deltaic::wire {
namespace {

constexpr const char* kStateKey = "deltaic_pg";

ClientCatalog& catalog_of(duckdb::ClientContext& context) {
  const auto catalog = context.registered_state->Get<ClientCatalog>(kStateKey);
  if (!catalog)
    throw duckdb::InvalidInputException("PostgreSQL's catalogs are only for the clients of a server");
  return *catalog;
}

struct FactsData final : duckdb::TableFunctionData {
  bool SupportStatementCache() const override { return false; }

  std::string table;
};

duckdb::unique_ptr<duckdb::FunctionData> bind_facts(duckdb::ClientContext& /*context*/,
                                                    duckdb::TableFunctionBindInput& input, Types& types,
                                                    duckdb::vector<duckdb::Identifier>& names) {
  auto data = duckdb::make_uniq<FactsData>();
  data->table = input.inputs[0].ToString();
  const Facts::Shape shape = sql::called_by_duckdb([&] { return Facts::shape_of(data->table); });
  types = shape.types;
  for (const std::string& name : shape.names) names.emplace_back(name);
  return data;
}

duckdb::unique_ptr<duckdb::GlobalTableFunctionState> list_facts(duckdb::ClientContext& context,
                                                                duckdb::TableFunctionInitInput& input) {
  const std::string& table = input.bind_data->Cast<FactsData>().table;
  const ClientCatalog& catalog = catalog_of(context);
  auto listing = duckdb::make_uniq<sql::Listing>();
  if (table == "settings") {
    for (const auto& [name, value] : catalog.settings.all(context)) listing->rows.push_back({name, value});
  } else if (catalog.facts && catalog.facts->tables.contains(table)) {
    listing->rows = catalog.facts->tables.at(table);
  }
  return listing;
}

std::optional<std::string> answer_to(duckdb::ClientContext& context, const std::string& question,
                                     const std::string& subject) try {
  const ClientCatalog& catalog = catalog_of(context);
  if (question == "setting" || question == "setting if any") return catalog.settings.get(context, subject);
  if (const bool is_local = question.starts_with("set locally ");
      is_local || question.starts_with("set lastingly ")) {
    catalog.settings.set(question.substr(question.find(' ', 4) + 1), subject, is_local);
    return subject;
  }
  if (!catalog.facts) return std::nullopt;
  if (question == "oid") return catalog.facts->oid_of(context, subject);
  const auto found = catalog.facts->answers.find(question + " " + subject);
  return found != catalog.facts->answers.end() ? std::optional(found->second) : std::nullopt;
} catch (const Refusal& refusal) {
  if (question == "setting if any") return std::nullopt;
  sql::throw_into_duckdb(QueryError(refusal.what()));
}

void ask(duckdb::DataChunk& arguments, duckdb::ExpressionState& state, duckdb::Vector& result) {
  duckdb::FlatVector::SetSize(result, arguments.size());
  for (std::size_t row = 0; row < arguments.size(); ++row) {
    const duckdb::Value question = arguments.GetValue(0, row);
    const duckdb::Value subject = arguments.GetValue(1, row);
    const auto answer = question.IsNull() || subject.IsNull()
                            ? std::nullopt
                            : answer_to(state.GetContext(), question.ToString(), subject.ToString());
    result.SetValue(row, answer ? duckdb::Value(*answer) : duckdb::Value(duckdb::LogicalType::VARCHAR));
  }
}

/// The parser leaves the types of a macro's parameters as names.
duckdb::CreateMacroInfo& with_bound_types(duckdb::CreateMacroInfo& info) {
  for (const auto& macro : info.macros) {
    for (duckdb::LogicalType& type : macro->types) type = duckdb::UnboundType::TryDefaultBind(type);
  }
  return info;
}

void add_native_functions(duckdb::DatabaseInstance& duckdb) {
  const duckdb::LogicalType text = duckdb::LogicalType::VARCHAR;
  duckdb::ExtensionLoader loader(duckdb, "deltaic");
  loader.RegisterFunction(
      duckdb::TableFunction("deltaic_pg_facts", Types{text}, sql::next_listed, bind_facts, list_facts));
  duckdb::ScalarFunction function("deltaic_pg_ask", Types{text, text}, text, ask);
  function.SetVolatile();
  function.SetFallible();
  function.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  loader.RegisterFunction(function);
}

}  // namespace

CatalogNames install_catalog(duckdb::DatabaseInstance& duckdb) {
  static std::mutex installing;
  const std::scoped_lock lock(installing);
  duckdb::Catalog& system = duckdb::Catalog::GetSystemCatalog(duckdb);
  const auto transaction = duckdb::CatalogTransaction::GetSystemTransaction(duckdb);
  const auto as_built_in = [](duckdb::CreateInfo& info) {
    info.internal = true;
    info.on_conflict = duckdb::OnCreateConflict::IGNORE_ON_CONFLICT;
  };
  for (const char* name : {"deltaic_pg", "deltaic_information"}) {
    duckdb::CreateSchemaInfo schema;
    schema.SetSchema(duckdb::Identifier(name));
    as_built_in(schema);
    if (system.CreateSchema(transaction, schema) && name == std::string_view("deltaic_pg"))
      add_native_functions(duckdb);
  }
  CatalogNames names;
  const std::string script = duckdb::StringUtil::Replace(
      duckdb::StringUtil::Replace(std::string(files::kViewsSql), "pg_catalog.", std::string(kCatalogPrefix)),
      "information_schema.", std::string(kInformationPrefix));
  for (const auto& statement : duckdb::Connection(duckdb).ExtractStatements(script)) {
    duckdb::CreateInfo& info = *statement->Cast<duckdb::CreateStatement>().info;
    as_built_in(info);
    const duckdb::QualifiedName path = info.GetQualifiedName();
    duckdb::SchemaCatalogEntry& schema = system.GetSchema(transaction, path.Schema());
    const bool is_view = info.type == duckdb::CatalogType::VIEW_ENTRY;
    is_view ? schema.CreateView(transaction, info.Cast<duckdb::CreateViewInfo>())
            : schema.CreateFunction(transaction, with_bound_types(info.Cast<duckdb::CreateMacroInfo>()));
    (path.Schema() != "deltaic_pg" ? names.information
     : is_view                     ? names.views
                                   : names.functions)
        .insert(path.Name().GetIdentifierName());
  }
  return names;
}

ClientCatalog& ClientCatalog::add_to(database::Connection& connection, Settings& settings) {
  return *connection.context().registered_state->GetOrCreate<ClientCatalog>(kStateKey, settings);
}

void ClientCatalog::update(database::Connection& connection) {
  connection.read([&](const store::Transaction& transaction) {
    const std::uint64_t stamp = transaction.savepoint()->objects.stamp();
    if (!facts || stamp != stamp_) facts.emplace(connection.session());
    stamp_ = stamp;
  });
}

}  // namespace deltaic::wire
