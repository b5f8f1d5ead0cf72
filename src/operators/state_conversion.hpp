// Carries a view's state over a widening of its inputs' columns, for when their rows are gone.
//
// The two plans must have one shape (`plan/shape.hpp`). Each index of the new plan is then made from the one
// that has the same place in the old, and each of its columns from the one with the same name.
#pragma once

#include "operators/index_format.hpp"

namespace deltaic::operators {

/// How one plan keeps its state, in the names of its shape.
class StateFormat {
 public:
  /// `earlier` has the inputs as they were before the widening.
  StateFormat(plan::Plan plan, duckdb::ClientContext& context, const store::Snapshot& earlier);

  /// The state of `from`, for this plan. Nothing if the shapes differ, or a stored value would change.
  std::optional<std::vector<Index>> convert(const StateFormat& from, const std::vector<Index>& state,
                                            const store::Transaction& transaction) const;

  struct Described {
    IndexFormat format;
    /// Where it belongs: the node's number, the call's name, and how many indexes of that come before it.
    std::tuple<std::size_t, std::string, std::size_t> place;
    /// The names of the layout's parts, and of the sums.
    std::vector<std::string> parts;
    std::vector<std::string> sums;
    /// Whether the order of the parts decides between rows that tie.
    bool breaks_ties = false;
    /// Whether its call only shows a key of the groups.
    bool shows_key = false;
    /// The types that a running window takes averages of.
    Types averaged;
  };

 private:
  const Described* source_for(const Described& wanted) const;

  std::string shape_;
  std::size_t slots_ = 0;
  std::vector<Described> indexes_;
};

}  // namespace deltaic::operators
