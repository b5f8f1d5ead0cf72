#pragma once

#include "operators/compiler.hpp"
#include "operators/layout.hpp"

namespace deltaic::operators {

/// An aggregate that sums cannot keep, so that it has indexes of its own. One of them holds its result for
/// each group that has any row for it.
class Summary {
 public:
  virtual ~Summary() = default;

  /// How it wants the rows of the change, keyed by their group.
  virtual const Layout& rows() const = 0;
  /// Takes that change, and returns the one of its results: at most one entry for each key.
  virtual Revision advance(Step& step, Index change) const = 0;
  /// The encoded value in such an entry.
  virtual std::string_view value(std::string_view result) const = 0;
  /// The encoded value for a group without one.
  virtual std::string_view value_of_nothing() const = 0;
};

/// For calls of `plan::Method::kExtreme` and `kHolistic` in the node's `Aggregate`.
std::unique_ptr<Summary> make_extreme(const plan::Call& call, const plan::Node& node, Compiler& compiler);
std::unique_ptr<Summary> make_holistic(const plan::Call& call, const plan::Node& node, Compiler& compiler);

}  // namespace deltaic::operators
