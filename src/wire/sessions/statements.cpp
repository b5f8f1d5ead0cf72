#include "wire/sessions/statements.hpp"

#include "wire/catalog/rewrite.hpp"
#include "wire/protocol/values.hpp"
#include "wire/sessions/cursor.hpp"
#include "wire/sessions/exact_numbers.hpp"

namespace deltaic::wire {
namespace {

constexpr std::size_t kMostKeptTexts = 256;
constexpr std::size_t kLongestKeptText = 16384;
constexpr Oid kUnknownOid = 705;

}  // namespace

const Sql* Prepared::sql() const {
  const auto* cursor = std::get_if<Declare>(command.get());
  return cursor != nullptr ? std::get_if<Sql>(&cursor->source) : std::get_if<Sql>(command.get());
}

std::shared_ptr<const std::vector<Command>> Statements::commands_of(std::string_view text) {
  std::string key(text);
  if (const auto known = commands_.find(key); known != commands_.end()) return known->second;
  auto commands = std::make_shared<const std::vector<Command>>(parse_commands(key, client_.served->names));
  if (commands_.size() == kMostKeptTexts) commands_.clear();
  if (text.size() <= kLongestKeptText) commands_[std::move(key)] = commands;
  return commands;
}

Prepared Statements::prepare(const Parse& request) {
  std::vector<Oid> types(request.types.begin(), request.types.end());
  const auto commands = commands_of(with_exact_parameters(request.text, types));
  if (commands->size() > 1)
    throw Refusal(state::kSyntax, "a prepared statement cannot be of several statements");
  Prepared statement{commands->empty() ? nullptr
                                       : std::shared_ptr<const Command>(commands, commands->data())};
  for (const Oid oid : types) {
    if (!statement.parameters.emplace_back(WireType::with_oid(oid)) && oid != 0 && oid != kUnknownOid)
      throw Refusal(state::kUnknownName, "there is no type with the oid " + std::to_string(oid));
  }
  if (const Sql* sql = statement.sql(); sql != nullptr && !sql->parameters.empty())
    statement.parameters.resize(std::max(statement.parameters.size(), *sql->parameters.rbegin()));
  return statement;
}

const sql::Signature& Statements::signature_of(const Sql& sql, const Prepared& statement) {
  database::Connection& connection = client_.connection();
  const std::uint64_t stamp = connection.storage().lease(connection.client()).snapshot->objects.stamp();
  if (std::exchange(stamp_, stamp) != stamp || signatures_.size() == kMostKeptTexts) signatures_.clear();
  std::string key = sql.text + '\0';
  for (const std::optional<WireType>& type : statement.parameters) put(key, type ? type->oid() : 0);
  if (const auto known = signatures_.find(key); known != signatures_.end()) return known->second;

  Types given;
  for (const std::optional<WireType>& type : statement.parameters) {
    const bool is_used = sql.parameters.contains(given.size() + 1);
    given.push_back(type ? type->held_as() : is_used ? duckdb::LogicalType() : duckdb::LogicalType::VARCHAR);
  }
  if (!client_.settings.keeps_snapshot()) connection.move_to_newest();
  sql::Signature signature = database::signature_of(connection, sql.text, std::move(given));
  std::ranges::transform(signature.names, signature.names.begin(), column_name);
  return signatures_[key] = std::move(signature);
}

Fields Statements::describe(Prepared& statement) {
  const Sql* sql = statement.sql();
  const sql::Signature none;
  const sql::Signature& signature = sql != nullptr ? signature_of(*sql, statement) : none;
  for (std::size_t i = 0; i < statement.parameters.size(); ++i) {
    if (!statement.parameters[i])
      statement.parameters[i] =
          WireType::of(sql != nullptr ? signature.parameters[i] : duckdb::LogicalType::VARCHAR);
  }
  const bool has_rows = sql != nullptr && !sql->hides_rows && std::holds_alternative<Sql>(*statement.command);
  return has_rows ? fields_of(signature.names, signature.types) : Fields();
}

sql::Parameters Statements::read_parameters(const Prepared& statement, const Bind& request) {
  if (request.values.size() != statement.parameters.size()) {
    throw Refusal(state::kProtocolViolation, std::to_string(request.values.size()) +
                                                 " values were given for " +
                                                 std::to_string(statement.parameters.size()) + " parameters");
  }
  request.formats.expect(request.values.size());
  sql::Parameters parameters;
  const Sql* sql = statement.sql();
  if (sql == nullptr) return parameters;
  for (const std::size_t number : sql->parameters) {
    const std::optional<WireType>& known = statement.parameters[number - 1];
    const WireType type = known ? *known : WireType::of(duckdb::LogicalType::VARCHAR);
    const auto& bytes = request.values[number - 1];
    try {
      duckdb::Value value =
          bytes || !known ? read_value(client_.context(), bytes, type, request.formats.is_binary(number - 1))
                          : duckdb::Value(type.held_as());
      parameters.emplace(std::to_string(number), duckdb::BoundParameterData(std::move(value)));
    } catch (const Refusal& refusal) {
      throw Refusal(refusal.state(), "$" + std::to_string(number) + ": " + refusal.what());
    }
  }
  return parameters;
}

}  // namespace deltaic::wire
