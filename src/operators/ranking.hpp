#pragma once

#include "operators/group.hpp"
#include "operators/horizons.hpp"
#include "operators/sample.hpp"

namespace deltaic::operators {

/// Keeps the first rows of each key, in the order of a layout. It serves top-N, min, max and their kin.
///
/// Rule:  the new winners come from the old ones and the change. Only if those fall short, because winners
///        have left, are more fetched from behind the last old winner.
/// State: the winners, with their whole weights; and all rows, unless the input is append-only. If the input
///        can be read again, a large key has only its first rows.
/// Cost:  the winners of each changed key. Deleted rows that merging has not yet removed are not met again.
class Ranking {
 public:
  /// Winners are the fewest first entries that make up `rows` rows. The layout must outlive it. It takes only
  /// the rows in which the column `filter`, if any, is true. With `peer_parts`, the entries that have as many
  /// first parts in common with a winner win too.
  Ranking(std::uint64_t rows, const Layout& layout, plan::Node& input, Compiler& compiler,
          std::optional<plan::ColumnId> filter = std::nullopt,
          std::optional<std::size_t> peer_parts = std::nullopt);

  /// Takes the input's change in one step.
  class Intake {
   public:
    Intake(const Ranking& ranking, Step& step);

    /// Workers may call at once.
    void add(Worker worker, const Batch& batch);
    /// Returns the change of the winners.
    Revision finish();

   private:
    const Ranking& ranking_;
    Step& step_;
    Horizons horizons_;
    Collector rows_;
  };

 private:
  Horizons horizons_for(Step& step) const;
  /// Nothing if a key has run out of rows before its horizon.
  std::optional<Index> rank(const Step& step, const Revision& candidates, const Horizons& horizons) const;
  /// Returns whether it has fallen short of winners.
  bool rank_key(Group& candidates, Cursor& all_rows,
                const std::function<void(std::string_view, Weight)>& change) const;
  /// Builds its state anew, and returns the change of the winners.
  Index refill(Step& step) const;

  std::uint64_t rows_;
  const Layout& layout_;
  std::optional<std::size_t> filter_;
  std::optional<std::size_t> peer_parts_;
  Slot winners_;
  std::optional<Slot> all_;
  std::optional<Rereadable> input_;
  std::size_t horizons_ = 0;
};

}  // namespace deltaic::operators
