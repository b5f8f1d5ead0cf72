// The ways in which a delta join finds the rows of an input for a batch of keys.
#pragma once

#include "operators/layout.hpp"

namespace deltaic::operators {

/// Pairs of a key and a row that may have it.
struct Candidates {
  void add(duckdb::sel_t key, duckdb::sel_t row, Weight weight_before, Weight weight_after) {
    keys[count] = key;
    rows[count] = row;
    before[count] = weight_before;
    after[count++] = weight_after;
  }
  bool is_full() const { return count == kBatchRows; }
  /// Keeps so many of them, whose numbers ascend.
  void keep(const duckdb::SelectionVector& chosen, std::size_t kept) {
    if (kept == count) return;
    count = 0;
    for (std::size_t i = 0; i < kept; ++i) {
      const std::size_t at = chosen.get_index(i);
      add(keys[at], rows[at], before[at], after[at]);
    }
  }

  /// It has the input's columns.
  const duckdb::DataChunk* table = nullptr;
  /// Whether each row is known to have its key.
  bool are_sure = false;
  std::size_t count = 0;
  /// The numbers of the key in its batch and of the row in `table`, and the row's weights around the step.
  std::array<duckdb::sel_t, kBatchRows> keys;
  std::array<duckdb::sel_t, kBatchRows> rows;
  std::array<Weight, kBatchRows> before;
  std::array<Weight, kBatchRows> after;
};

/// Which of a key's candidates to give, counted from zero.
struct Window {
  std::size_t first = 0;
  std::size_t end = SIZE_MAX;
};

/// Use one for each worker.
class Finder {
 public:
  using Keys = std::vector<duckdb::sel_t>;
  using Visit = std::function<void(Candidates&)>;

  Finder(Candidates& found, Visit visit) : found_(found), visit_(std::move(visit)) {}
  virtual ~Finder() = default;

  /// Starts on a batch, which must stay as it is until the next.
  virtual void look_up(const duckdb::DataChunk& keys) = 0;
  /// Visits the candidates of some of its keys, and returns the keys that may have more beyond the window.
  virtual Keys find(const Keys& keys, Window window) = 0;

 protected:
  Candidates& found() { return found_; }
  void visit(const duckdb::DataChunk& table, bool are_sure) {
    found_.are_sure = are_sure;
    found_.table = &table;
    if (found_.count > 0) visit_(found_);
    found_.count = 0;
  }

 private:
  Candidates& found_;
  Visit visit_;
};

/// Gives each worker its finder of one set of rows.
using MakeFinder = std::function<std::unique_ptr<Finder>(Candidates&, Finder::Visit)>;

/// Reads an index of the view. Its layout has the key, and all of `columns`; both must outlive the finders.
MakeFinder find_in_index(Revision rows, const Layout& layout, const plan::Columns& columns);

}  // namespace deltaic::operators
