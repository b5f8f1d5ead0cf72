// Sample files that take the place of tables and sources, in a scratch store.
#pragma once

#include "projects/task.hpp"

namespace deltaic::projects {

/// The file for this table or source, or null.
const std::string* stand_in_for(const ScriptOptions& options, const store::Name& table);

/// Has a source read the file instead, with the options that still apply.
void stand_in_for_source(sql::CreateConnector& source, const std::string& file);

/// Loads those whose columns no task declares. The others are loaded as they are defined.
void load_undeclared_stand_ins(Store& store, const ScriptOptions& options, const std::vector<Task>& tasks);

}  // namespace deltaic::projects
