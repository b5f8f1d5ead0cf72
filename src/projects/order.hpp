// The order of a run.
//
// Actions and steps run as they are written. A definition runs in its place if all that it reads is there by
// then. Otherwise it waits until an action needs it, or until the end. An action also draws forward the later
// definitions that it needs, and with them the settings that are written before those.
#pragma once

#include "projects/task.hpp"

namespace deltaic::projects {

/// Whether a `SYNC` may make this table, or change its columns: it is not one that the user made by other
/// means.
using MayDefine = std::function<bool(const store::Name&)>;

/// Also finds the tables that are `is_synced`, and makes a `SYNC` the definition of one that has no other. A
/// cycle, or an object that two files define, is a `QueryError`.
std::vector<Task> put_in_order(std::vector<Task> tasks, const MayDefine& may_define);

}  // namespace deltaic::projects
