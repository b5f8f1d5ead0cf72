#pragma once

#include "database/connection.hpp"
#include "projects/task.hpp"

namespace deltaic::projects {

/// What statements and objects read, as the store is now. Plain views and macros keep only their text, so
/// this parses that. Use it inside a statement.
class StoredInputs {
 public:
  explicit StoredInputs(database::Connection& connection) : connection_(connection) {}

  /// Those that exist.
  std::vector<store::ObjectId> of(const Mentions& mentions,
                                  const std::string& first_schema = store::kDefaultSchema);
  std::vector<store::ObjectId> of(const Task& task);
  std::vector<store::ObjectId> of(const store::Object& object);
  /// These, and all that they read at any remove.
  std::set<store::ObjectId> upstream_of(std::vector<store::ObjectId> objects);

 private:
  database::Connection& connection_;
  /// By the text of their statements.
  std::unordered_map<std::string, Mentions> parsed_;
};

}  // namespace deltaic::projects
