#include "database/violations.hpp"

#include <sstream>
#include "database/result_builder.hpp"
#include "sql/definitions.hpp"

namespace deltaic::database {

std::string describe_violations(Connection& connection, const store::Object& test) {
  constexpr std::uint64_t kRowsShown = 5;
  const std::uint64_t rows = test.contents.rows;
  const auto reader = connection.session().connect();
  sql::copy_settings(connection.context(), *reader->context);
  const auto first = sql::run(*reader, "FROM " + sql::qualified(test.definition->name) +
                                           " ORDER BY ALL LIMIT " + std::to_string(kRowsShown));
  std::ostringstream text;
  text << "the test " << test.name() << " found " << rows << (rows == 1 ? " row" : " rows")
       << (rows > kRowsShown ? ", of which these are the first:\n" : ":\n");
  ResultBuilder::of(connection.context(), *first).write(text, Format::kTable);
  std::string message = std::move(text).str();
  duckdb::StringUtil::RTrim(message);
  return message;
}

}  // namespace deltaic::database
