#pragma once

#include "operators/compiler.hpp"
#include "operators/layout.hpp"

namespace deltaic::operators {

/// An aggregate that sums cannot keep, so that it has indexes of its own. One of them holds its result for
/// each group that has any row for it.
class Summary {
 public:
  virtual ~Summary() = default;

  /// Its work in one step.
  struct Run {
    /// Takes the aggregate's input. Workers may call at once.
    Consumer add;
    /// Returns the change of its results. Each is an entry that starts with its group's key.
    std::function<Revision()> finish;
  };
  virtual Run start(Step& step) const = 0;
  /// The encoded value in such an entry.
  virtual std::string_view value(std::string_view result) const = 0;
  /// The encoded value for a group without one.
  virtual std::string_view value_of_nothing() const = 0;
};

/// For calls of `plan::Method::kExtreme` and `kHolistic` in the node's `Aggregate`.
std::unique_ptr<Summary> make_extreme(const plan::Call& call, const plan::Node& node, Compiler& compiler);
std::unique_ptr<Summary> make_holistic(const plan::Call& call, const plan::Node& node, Compiler& compiler);

}  // namespace deltaic::operators
