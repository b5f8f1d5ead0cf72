#pragma once

#include "projects/refresher.hpp"

namespace deltaic::projects {

/// Makes the store's object what a `CREATE` says, with no more change than that takes. Use it inside
/// `Connection::run_as_one`.
class Definer {
 public:
  Definer(RunState& run, Orphans& orphans, Refresher& refresher)
      : run_(run), orphans_(orphans), refresher_(refresher) {}

  /// For a task that has a `creation`, or creates an index.
  StepReport define(const Task& task);

 private:
  void prepare_inputs(const Task& task, const store::Object* existing);
  void define_connector(const Task& task);
  void define_index(const Task& task);
  void define_object(const Creation& creation);
  void change_kind(const Creation& creation, const store::Object& existing);
  void change(const Creation& creation, const store::Object& existing, bool made_by_script);
  void execute(const std::string& statement);

  RunState& run_;
  Orphans& orphans_;
  Refresher& refresher_;
};

}  // namespace deltaic::projects
