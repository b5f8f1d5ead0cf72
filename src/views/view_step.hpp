#pragma once

#include "deltaic/store.hpp"
#include "store/rows/table_writer.hpp"
#include "views/view_conflicts.hpp"
#include "views/view_program.hpp"

namespace deltaic::views {

/// What a step starts from. Without its state, a view that enriches rows still knows which it has met.
enum class Start : std::uint8_t { kState, kNothing, kFirstRows };

/// One step of a view that is no continuous table. Only `run` leaves the transaction alone, so that those of
/// several views can be called at once.
class ViewStep {
 public:
  ViewStep(ViewRunner& runner, store::Transaction& transaction, store::ObjectId view,
           const ViewProgram& program, Start start);

  void run(operators::SharedReads* reads = nullptr);
  /// Stores its rows and state.
  RefreshReport finish();

  /// Of the work so far.
  double seconds() const { return seconds_; }

 private:
  ViewRunner& runner_;
  store::Transaction& transaction_;
  store::ObjectPtr before_;
  const ViewProgram& program_;
  Start start_;
  store::TableWriter writer_;
  ViewConflicts conflicts_;
  store::Progress next_;
  std::vector<std::string> recomputed_;
  double seconds_ = 0;
};

}  // namespace deltaic::views
