// The functions of a running window, as a fold over encoded rows.
#pragma once

#include "operators/accumulator.hpp"
#include "sql/folds.hpp"

namespace deltaic::operators {

/// The calls of one `plan::RunningWindow`, and where they find their arguments in a row.
class RunningCalls {
 public:
  RunningCalls(const plan::Plan& plan, const plan::Node& node);

  /// The window's order is followed by those of its min and max calls, so that these compare bytes.
  const Layout& layout() const { return layout_; }
  const Layout& results() const { return results_; }
  /// The start of an entry, up to the end of the window's own order. Rows that tie have the same.
  std::string_view peers(std::string_view entry) const { return layout_.prefix(entry, peer_parts_); }
  /// Whether any call tells rows that tie from rows that do not.
  bool looks_at_peers() const { return looks_at_peers_; }
  /// Whether any call gives two copies of a row different values.
  bool counts_copies() const { return counts_copies_; }
  /// Whether any call runs a user's function, so that folding a row again costs more than a checkpoint.
  bool calls_back() const { return calls_back_; }

 private:
  friend class RunningState;
  struct Call {
    plan::Method method;
    bool takes_peers;
    std::optional<Accumulator> accumulator;
    sql::FoldStep fold;
    /// Numbers of parts of the layout.
    std::vector<std::size_t> arguments;
    std::optional<std::size_t> filter;
    std::size_t order_begin = 0;
    std::size_t order_end = 0;
  };

  Layout layout_;
  Layout results_;
  std::size_t peer_parts_;
  std::vector<Call> calls_;
  Sums::Width width_;
  bool looks_at_peers_ = false;
  bool counts_copies_ = false;
  bool calls_back_ = false;
  /// Rows and sets of ties are counted only if a call shows them, so that states can become equal again.
  bool counts_rows_ = false;
  bool counts_ties_ = false;
};

/// What the calls know after some first rows of a partition.
///
///     for each set of rows that tie:  open_peers(); take_peer() for each; step() and write_results() for
///     each
class RunningState {
 public:
  /// Where each part of a row starts, and where the last ends.
  using Parts = std::span<const char* const>;

  explicit RunningState(const RunningCalls& calls)
      : calls_(calls), sums_(calls.width_, 1), held_(calls.calls_.size()) {}

  /// Goes back to the start of a partition.
  void clear();
  void open_peers();
  void take_peer(Parts row, Weight copies) { add(row, copies, true); }
  void step(Parts row, Weight copies);
  void write_results(std::string& out);

  /// Between two sets of rows that tie. Equal states give equal bytes.
  void save(std::string& out);
  void load(const char* in);

 private:
  void add(Parts row, Weight copies, bool as_peer);

  const RunningCalls& calls_;
  Sums sums_;
  /// For each call that is not kept by sums. The memory of a min or max is what its value was chosen by.
  std::vector<sql::FoldState> held_;
  Int128 rank_ = 0;
  Int128 dense_rank_ = 0;
};

}  // namespace deltaic::operators
