#pragma once

#include "projects/ledger.hpp"
#include "projects/run_paths.hpp"
#include "projects/stored_inputs.hpp"

namespace deltaic::projects {

/// What the parts of one run share.
struct RunState {
  Store& store;
  database::Connection& connection;
  const ScriptOptions& options;
  RunPaths paths;
  StoredInputs inputs{connection};
  Ledger ledger;
  /// The store as the run found it.
  store::SnapshotPtr start;

  /// Only inside a statement.
  store::Transaction& transaction() const { return connection.session().transaction(); }

  void tell(const StepReport& report) const {
    if (options.on_step) options.on_step(report);
  }
};

}  // namespace deltaic::projects
