#pragma once

#include <optional>
#include <string>

#include <duckdb.hpp>

namespace deltaic::sql {

/// Whether the function of this name, with so many arguments, does.
bool reads_clock(const duckdb::Identifier& name, std::size_t arguments);

/// DuckDB's binder itself folds `now()` and its kin when they are another function's argument. While one of
/// these lives, this thread notes that such a function is bound, and can keep it from being folded.
class ClockWatch {
 public:
  /// Call once for each DuckDB, inside a transaction and before other threads use it.
  static void install(duckdb::ClientContext& context);

  explicit ClockWatch(bool prevent_folding);
  ClockWatch(const ClockWatch&) = delete;
  ClockWatch& operator=(const ClockWatch&) = delete;
  ~ClockWatch();

  /// The name of one that was bound.
  const std::optional<std::string>& seen() const { return seen_; }

 private:
  static duckdb::unique_ptr<duckdb::Expression> on_bind(duckdb::FunctionBindExpressionInput& input);

  bool prevent_folding_;
  std::optional<std::string> seen_;
};

}  // namespace deltaic::sql
