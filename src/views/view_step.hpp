#pragma once

#include "deltaic/store.hpp"
#include "store/rows/table_writer.hpp"
#include "views/view_conflicts.hpp"
#include "views/view_program.hpp"

namespace deltaic::views {

/// What a step starts from. Without its state, a view that enriches rows still knows which it has met.
enum class Start : std::uint8_t { kState, kNothing, kFirstRows };

/// One step of a view that is no continuous table. Only `run` leaves the transaction alone, so that those of
/// several views can be called at once. If the program is cut, each member has such a step.
class ViewStep {
 public:
  ViewStep(ViewRunner& runner, store::Transaction& transaction, store::ObjectId view,
           const ViewProgram& program, Start start, operators::SharedReads* reads = nullptr);

  store::ObjectId view() const { return before_->id; }
  Start start() const { return start_; }
  /// For the rounds of a cut, which come before `run` and count as this long.
  ProgramRun& program_run() { return *run_; }
  void add_seconds(double seconds) { seconds_ += seconds; }

  void run();
  /// Stores its rows and state.
  RefreshReport finish();

  /// Of the work so far.
  double seconds() const { return seconds_; }

 private:
  store::Transaction& transaction_;
  store::ObjectPtr before_;
  const ViewProgram& program_;
  Start start_;
  /// Absent if the rows are at other members.
  std::optional<store::TableWriter> writer_;
  ViewConflicts conflicts_;
  operators::Streams streams_;
  std::optional<ProgramRun> run_;
  store::Progress next_;
  double seconds_ = 0;
};

}  // namespace deltaic::views
