#pragma once

#include "operators/compiler.hpp"
#include "operators/layout.hpp"

namespace deltaic::operators {

/// Of an operator that keeps only the rows near what it is after, the share that it keeps in reserve. It
/// reads its input again when so many have come or gone, so each change still pays for a few rows.
inline constexpr std::uint64_t kPartsInReserve = 32;

/// An input that only filters a table and computes columns, so that it can be read again.
class Rereadable {
 public:
  /// Nothing for any other input, or in a view that must keep its rows.
  static std::optional<Rereadable> of(plan::Node& input, Compiler& compiler);

  /// Gives all its rows as they are now.
  void read(const Step& step, const Consumer& out) const;
  /// One in `sizes().sampled_rows` of them, or none if the table is small.
  Index sample(const Step& step, const Layout& layout) const;

 private:
  OperatorPtr source_;
  store::ObjectId table_ = 0;
};

}  // namespace deltaic::operators
