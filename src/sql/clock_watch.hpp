#pragma once

#include <optional>
#include <string>

#include <duckdb.hpp>

namespace deltaic::sql {

/// Whether the function of this name, with so many arguments, does.
bool reads_clock(const duckdb::Identifier& name, std::size_t arguments);
/// For a function that only gives the present time: the type in which it does.
std::optional<duckdb::LogicalType> clock_type(const duckdb::Identifier& name);
/// Whether SQL calls a function such as `now()`. DuckDB's binder folds those, so that no plan shows them.
bool names_the_clock(std::string_view sql);

/// DuckDB's binder itself folds `now()` and its kin when they are another function's argument. While one of
/// these lives, this thread notes that such a function is bound, and can keep it from being folded.
class ClockWatch {
 public:
  /// Call once for each DuckDB, inside a transaction and before other threads use it.
  static void install(duckdb::ClientContext& context);

  /// What the calls are bound as.
  enum class Calls : std::uint8_t { kPlain, kUnfoldable, kVolatile };

  explicit ClockWatch(Calls calls);
  ClockWatch(const ClockWatch&) = delete;
  ClockWatch& operator=(const ClockWatch&) = delete;
  ~ClockWatch();

  /// The name of one that was bound.
  const std::optional<std::string>& seen() const { return seen_; }
  /// Whether one was evaluated all the same, as the arguments of a table function are.
  bool has_read() const { return has_read_; }

 private:
  static duckdb::unique_ptr<duckdb::Expression> on_bind(duckdb::FunctionBindExpressionInput& input);

  Calls calls_;
  std::optional<std::string> seen_;
  bool has_read_ = false;
};

}  // namespace deltaic::sql
