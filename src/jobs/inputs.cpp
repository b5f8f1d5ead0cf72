#include "jobs/inputs.hpp"

#include <duckdb/common/types/uuid.hpp>

#include "base/hash.hpp"
#include "connectors/contract/uri.hpp"
#include "database/writes.hpp"
#include "deltaic/text.hpp"
#include "views/readers.hpp"

namespace deltaic::jobs {

sql::CreateConnector connector_statement(const store::Name& name, const Endpoint& endpoint) {
  sql::CreateConnector statement{.name = name, .or_replace = true, .uri = endpoint.uri};
  for (const auto& [option, value] : endpoint.options)
    statement.options.push_back({duckdb::StringUtil::Lower(option), duckdb::Value(value)});
  return statement;
}

sql::CreateConnector output_statement(const Endpoint& sink, const std::optional<std::string>& job) {
  Endpoint named = sink;
  if (connectors::is_kafka(sink.uri)) {
    const std::string identity =
        job ? std::to_string(hash64(*job)) : duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID());
    named.options.try_emplace("kafka.transactional.id",
                              "deltaic." + connectors::stream_name(sink.uri) + "." + identity);
  }
  sql::CreateConnector statement = connector_statement({"deltaic", "sink"}, named);
  statement.input = views::output_name();
  return statement;
}

std::string checked_stream_name(const Query& query) {
  std::string stream = query.source ? connectors::stream_name(query.source->uri) : "";
  duckdb::identifier_set_t names{duckdb::Identifier(stream)};
  const auto claim = [&](const std::string& name) {
    if (name.empty()) throw QueryError("a dimension needs a name");
    if (!names.emplace(name).second)
      throw QueryError("two inputs are named " + name + "; rename the dimension");
  };
  for (const auto& dimension : query.dimensions) claim(dimension.first);
  for (const auto& table : query.tables) claim(table.first);
  return stream;
}

void rethrow_naming_stream(const QueryError& error, const std::string& stream) {
  std::string message = error.what();
  constexpr std::string_view kMissing = " does not exist!";
  const std::size_t end = message.find(kMissing);
  if (stream.empty() || end == std::string::npos || message.find("Table with name") > end)
    throw QueryError(message);
  const std::size_t guess = message.find("\nDid you mean", end);
  if (guess != std::string::npos) message.erase(guess, message.find('\n', guess + 1) - guess);
  throw QueryError(
      message.insert(end + kMissing.size(), " The stream is called " + sql_identifier(stream) + "."));
}

std::string normal_query(database::Connection& connection, const std::string& text) {
  const auto statements = connection.session().user().ExtractStatements(text);
  if (statements.size() != 1 || statements[0]->type != duckdb::StatementType::SELECT_STATEMENT)
    throw QueryError("a query over files must be one SELECT, and a PIVOT in it must list its values with IN");
  return statements[0]->ToString();
}

std::optional<std::string> write_tables(database::Connection& connection, Query& query) {
  std::optional<std::string> changed;
  for (auto& [name, rows] : query.tables) {
    if (database::write_rows(connection, {{.name = name}, database::WriteKind::kOverwrite}, std::move(rows)))
      changed = name;
  }
  query.tables.clear();
  return changed;
}

bool binds(database::Connection& connection, const std::string& query) try {
  views::bind_query(*connection.session().connect(), query);
  return true;
} catch (const QueryError&) {
  return false;
}

void take_empty_columns_for_numbers(database::Connection& connection, store::Transaction& transaction,
                                    const std::string& query) {
  std::vector<std::pair<store::ObjectId, std::size_t>> empty;
  for (const auto& [id, input] : transaction.objects()) {
    for (std::size_t i = 0; input->definition->is_source() && i < input->definition->columns.size(); ++i) {
      const store::Column& column = input->definition->columns[i];
      if (column.is_untyped && column.type == duckdb::LogicalType::VARCHAR) empty.emplace_back(id, i);
    }
  }
  if (empty.empty() || binds(connection, query)) return;
  const store::Transaction::Savepoint before = transaction.savepoint();
  const auto works_with = [&](const auto& numbers) {
    transaction.roll_back_to(before);
    for (const auto& [id, number] : numbers) {
      std::vector<store::Column> columns = transaction.get(id)->definition->columns;
      columns[number].type = duckdb::LogicalType::BIGINT;
      columns[number].is_untyped = false;
      transaction.set_columns(id, std::move(columns), true);
    }
    return binds(connection, query);
  };
  for (const auto& column : empty) {
    if (works_with(std::array{column})) return;
  }
  for (std::size_t i = empty.size(); i-- > 0;) {
    auto fewer = empty;
    fewer.erase(fewer.begin() + static_cast<std::ptrdiff_t>(i));
    if (works_with(fewer)) empty = std::move(fewer);
  }
  if (!works_with(empty)) transaction.roll_back_to(before);
}

std::optional<std::string> find_epoch_column(database::Connection& connection,
                                             store::Transaction& transaction, const std::string& stream,
                                             const std::string& query) {
  const store::ObjectPtr source = transaction.find({.name = stream});
  if (!source || !source->kind().timing().event_time.empty() || binds(connection, query)) return std::nullopt;
  const store::Transaction::Savepoint before = transaction.savepoint();
  const std::string text = duckdb::StringUtil::Lower(query);
  for (std::size_t i = 0; i < source->definition->columns.size(); ++i) {
    std::vector<store::Column> columns = source->definition->columns;
    const std::string name = columns[i].name;
    if (!columns[i].type.IsNumeric() || text.find(duckdb::StringUtil::Lower(name)) == std::string::npos)
      continue;
    columns[i].type = duckdb::LogicalType::TIMESTAMP;
    transaction.set_columns(source->id, std::move(columns));
    const bool is_the_time = binds(connection, query);
    transaction.roll_back_to(before);
    if (is_the_time) return name;
  }
  return std::nullopt;
}

}  // namespace deltaic::jobs
