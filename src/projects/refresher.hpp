// A run reads each source once, when something first needs it, and refreshes a view just before it is read.
// So all its statements see the same rows.
#pragma once

#include "database/refresh.hpp"
#include "projects/orphans.hpp"

namespace deltaic::projects {

class Refresher {
 public:
  Refresher(RunState& run, Orphans& orphans) : run_(run), orphans_(orphans) {}

  /// While definitions are still to come, no row passes or expires, as one of them may need it.
  void expect(const std::vector<Task>& tasks);
  void mark_done(const Task& task);

  /// Call before a view is bound, so that it finds the columns of this run's rows. For one that `is_new`, and
  /// so is about to be built, the views that it reads are refreshed too.
  void before_binding(const Task& task, bool is_new);
  /// Call before a statement that reads the rows of these objects.
  void before_reading(std::vector<store::ObjectId> objects);
  /// For a `REFRESH` statement, which looks at the sources anew.
  void refresh_as_told(const sql::Refresh& statement);
  /// Has the orphans, and the views that are yet to be defined again, let go of an input that is to be
  /// dropped or renamed.
  void release(store::ObjectId input);
  /// After work that may have given the sources more.
  void look_again() { read_.clear(); }
  /// The last refresh. Under `--follow` it takes in only the tests, and leaves the rest to the follower.
  void finish();
  /// Once the run has committed.
  void feed_sinks();

 private:
  void read_source(store::ObjectId source);
  /// The views and sinks after it that give way, or whose queries are about to change.
  std::vector<store::ObjectPtr> outdated_readers(store::ObjectId source) const;
  void refresh_views_among(const std::set<store::ObjectId>& objects, std::set<store::ObjectId> unread);
  void refresh(database::RefreshRequest request);
  void tell(store::ObjectId id, const RefreshReport& report);

  RunState& run_;
  Orphans& orphans_;
  std::set<store::ObjectId> read_;
  std::size_t definitions_left_ = 0;
  /// The stored objects that are among those, and whether each is to change.
  std::map<store::ObjectId, bool> pending_;
};

}  // namespace deltaic::projects
