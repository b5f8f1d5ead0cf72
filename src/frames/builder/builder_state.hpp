#pragma once

#include "database/store_impl.hpp"
#include "frames/compiler/frame.hpp"
#include "frames/compiler/output.hpp"

namespace deltaic {

struct Builder::State {
  struct Source {
    store::ObjectPtr object;
    std::optional<double> p;
  };

  /// The start of a chain.
  static State over(Store::Impl& store, const std::string& name, std::optional<double> p);
  /// A copy for the next call to change.
  State next() const;
  /// The same, but reading only this query, which was made from it.
  State over_query(const std::string& query) const;

  views::QueryShape describe(const std::string& query) const;
  void check_row_local(const std::vector<frames::ScopeColumn>& columns) const;
  /// Whether these output columns are the key of the spine, which no other source of the chain reads.
  bool is_spine_key(const std::vector<frames::ScopeColumn>& columns) const;

  Store::Impl* store;
  frames::Frame frame;
  /// What `sql` calls the rows. Empty after a join.
  std::string alias;
  /// Of the first source, and of those that `sources` lacks.
  std::optional<double> p;
  /// Whether a SQL view or `sql` reads objects that `sources` lacks.
  bool hides_sources = false;
  std::vector<Source> sources;
  /// The first source, as long as each row stands for one of its rows.
  store::ObjectPtr spine;
  std::vector<std::string> groups;
  std::string along;
  /// The grouping columns of an `aggregate`, which may be none.
  std::optional<std::vector<std::string>> key;
  std::optional<bool> changed;
};

}  // namespace deltaic
