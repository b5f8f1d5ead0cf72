#pragma once

#include "operators/finder.hpp"

namespace deltaic::operators {

/// An input of a delta join that filters a table's rows and computes columns of them.
class StoredRows {
 public:
  StoredRows(const plan::Plan& plan, const plan::Node& input);

  store::ObjectId table() const { return table_; }

  /// Reads the current rows with ids below `end` through a shared index. This object and `access` must
  /// outlive the finders.
  MakeFinder finders(const Step& step, const plan::DeltaJoin::Access& access, store::RowId end) const;

 private:
  class Search;
  /// A filter, or else columns that are added.
  struct Stage {
    plan::Expr condition;
    duckdb::vector<plan::Expr> values;
    Types types;
  };

  void add_stages(const plan::Plan& plan, const plan::Node& node, plan::Columns& columns);

  store::ObjectId table_ = 0;
  std::vector<std::size_t> sources_;
  std::vector<Stage> stages_;
  /// The input's columns, among those after the last stage.
  std::vector<std::size_t> places_;
};

}  // namespace deltaic::operators
