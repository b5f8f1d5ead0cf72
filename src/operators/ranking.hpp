#pragma once

#include "operators/compiler.hpp"
#include "operators/group.hpp"

namespace deltaic::operators {

/// Keeps the first rows of each key, in the order of a layout. It serves top-N, min, max and their kin.
///
/// Rule:  the new winners come from the old ones and the change. Only if those fall short, because winners
///        have left, are more fetched from behind the last old winner.
/// State: the winners, with their whole weights; and all rows, unless the input is append-only.
/// Cost:  the winners of each changed key. Deleted rows that merging has not yet removed are not met again.
class Ranking {
 public:
  /// Winners are the fewest first entries that make up `rows` rows.
  Ranking(std::uint64_t rows, const Layout& layout, const plan::Node& input, Compiler& compiler);

  /// Takes a change of the rows, and returns that of the winners.
  Revision advance(Step& step, const Layout& layout, Index change) const;

 private:
  void rank_key(Group& candidates, Cursor& all_rows,
                const std::function<void(std::string_view, Weight)>& change) const;

  std::uint64_t rows_;
  Slot winners_;
  std::optional<Slot> all_;
};

}  // namespace deltaic::operators
