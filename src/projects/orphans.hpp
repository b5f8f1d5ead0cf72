// An orphan is an object that the project made and no longer defines. Unless something else reads it, a run
// neither refreshes it nor lets it stand in the way.
#pragma once

#include "projects/run_state.hpp"

namespace deltaic::projects {

/// Use it inside a statement.
class Orphans {
 public:
  explicit Orphans(RunState& run) : run_(run) {}

  /// Call before any task has run. The connection then leaves out those that nothing needs.
  void find(const std::vector<Task>& tasks);
  /// In place of that, for a run that `is_one_model`: the other models give way as orphans do.
  void find_other_models(const std::vector<Task>& tasks);
  /// Sets this reader aside if it gives way, and returns whether it does.
  bool clear(const store::Object& reader);
  /// The same for all that read this object, and whether there were any.
  bool clear_readers_of(store::ObjectId input);
  const std::set<store::ObjectId>& giving_way() const { return giving_way_; }
  /// If an orphan writes to the file or folder of this new sink, it goes on as that.
  void rename_sink(const sql::CreateConnector& sink);

  void prune();
  /// Throws unless all other objects can follow what the run has changed. An orphan that cannot is set aside.
  void check_change();
  void report() const;

 private:
  /// Those that still are orphans.
  std::vector<store::ObjectPtr> remaining() const;
  /// A view keeps its rows as a plain table. A sink, which has none, is dropped.
  void set_aside(const store::Object& orphan);
  bool drop_if_allowed(const store::Object& orphan);
  /// Checks the change as if these were not there.
  void check_without(std::span<const store::ObjectId> absent);

  RunState& run_;
  /// With what the user should know of each.
  std::map<store::ObjectId, std::string> orphans_;
  /// Those that nothing needs.
  std::set<store::ObjectId> giving_way_;
};

}  // namespace deltaic::projects
