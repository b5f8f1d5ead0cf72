#pragma once

#include "operators/join_input.hpp"
#include "operators/predicate.hpp"

namespace deltaic::operators {

/// Joins a stream with an input that has no event time: any kind of join, or `ASOF`.
///
/// Rule:  each new row of the stream meets the other input as it is now, once, and in the stream's order.
/// State: the other input's index, which the join owns. The stream's rows are not kept.
/// Cost:  a probe for each row; keys that repeat are answered from a small cache.
class LookUp {
 public:
  /// `read` are the columns that the join gives or tests, and `table` the layout of the other input.
  LookUp(const plan::Plan& plan, const plan::Join& join, const plan::Node& node, const Columns& read,
         const Layout& table);
  LookUp(const plan::Plan& plan, const plan::AsofJoin& join, const plan::Node& node, const Layout& table);

  void run(Step& step, const Operator& stream, const Index& table, const Consumer& out) const;

 private:
  class Prober;

  LookUp(const plan::Plan& plan, const plan::Join& join, const plan::Node& node, const Columns& read,
         const Layout& table, const plan::Order& order);

  plan::JoinKind kind_;
  Columns stream_columns_;
  Columns given_;
  Columns read_;
  Layout table_;
  /// The key of a stream row, and for `ASOF` its time.
  Layout probe_;
  Layout no_columns_;
  LoneRows lone_;
  plan::Expr condition_;
  FailingRows failing_;
  /// Present for `ASOF`.
  std::optional<plan::Inequality> inequality_;
};

}  // namespace deltaic::operators
