#include "database/trial.hpp"

#include <duckdb/parser/statement/attach_statement.hpp>
#include <duckdb/parser/statement/copy_statement.hpp>

namespace deltaic::database {
namespace {

void refuse_copies(const duckdb::LogicalOperator& plan) {
  if (plan.type == duckdb::LogicalOperatorType::LOGICAL_COPY_TO_FILE)
    throw duckdb::PermissionException(
        "a run with a stand-in writes no file, and can leave out only a COPY that stands alone");
  for (const auto& child : plan.children) refuse_copies(*child);
}

}  // namespace

void begin_trial(Connection& connection) {
  if (!connection.trial)
    connection.trial = std::make_unique<sql::Session::Watching>(connection.session(), refuse_copies);
}

bool fit_to_trial(duckdb::SQLStatement& statement) {
  using enum duckdb::StatementType;
  if (statement.type == ATTACH_STATEMENT) {
    duckdb::AttachInfo& info = *statement.Cast<duckdb::AttachStatement>().info;
    const std::string path = info.parsed_path ? info.parsed_path->ToString() : "'" + info.path + "'";
    if (path.starts_with("':memory:") || path == "''") return true;
    for (const char* mode : {"read_only", "readonly", "read_write", "readwrite"}) {
      info.parsed_options.erase(mode);
      info.options.erase(mode);
    }
    info.options["read_only"] = duckdb::Value::BOOLEAN(true);
  }
  return statement.type != EXPORT_STATEMENT &&
         (statement.type != COPY_STATEMENT || statement.Cast<duckdb::CopyStatement>().info->is_from);
}

}  // namespace deltaic::database
