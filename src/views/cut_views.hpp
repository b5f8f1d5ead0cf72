// What the head does for a view whose plan is cut.
#pragma once

#include "store/rows/shards.hpp"
#include "views/view_step.hpp"

namespace deltaic::views {

class Shards : public store::Shards {
 public:
  /// Runs the rounds of these steps together. The shards store their parts; the head's are then to be run.
  virtual void run_rounds(store::Transaction& transaction, const std::vector<ViewStep*>& steps) = 0;
  /// The same for a run from nothing that ends at the head, and of which nothing is stored. With a `sole`
  /// shard, no other has a row that matters.
  virtual void run_once(const store::Transaction& transaction, const store::Kind& kind, ProgramRun& run,
                        std::optional<std::size_t> sole = {}) = 0;
};

Shards& shards_of(const store::Transaction& transaction);

/// Those for a new plan of the view. They keep its rows where they are, if it has an index that needs them
/// there, or a reader that could not follow them.
plan::Choices choices_to_stay(const store::Transaction& transaction, const store::Object& view);
/// If the program, with these columns, would split the rows by another key than the view's unique indexes
/// contain: the notes for one that does not.
std::optional<ViewNotes> notes_with_its_key(const store::Object& view, const ViewProgram& program,
                                            const std::vector<store::Column>& columns);
/// Whether a program, which was planned before the view or its inputs were as they are now, lacks either.
bool would_move_its_rows(const store::Transaction& transaction, const store::Object& view,
                         const ViewProgram& program);

/// Call before a view is built. Notes where the program puts its rows. If they move between the head and the
/// shards, their history ends.
void place_rows(store::Transaction& transaction, store::ObjectId view, const ViewProgram& program);

}  // namespace deltaic::views
