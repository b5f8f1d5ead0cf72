// Aggregates whose value is a fold over rows in order, for use as running window functions:
//
//   deltaic_ema(x, alpha)                   the first x, then alpha * x + (1 - alpha) * the value before
//   deltaic_tema(x, time, lam)              the same with alpha = 1 - exp(-lam * the time since the last x)
//   deltaic_scan('name', row, NULL::type)   the callback that was registered under that name
//
// The first two pass over rows in which an argument is NULL. A view continues a fold from a stored state.
// A plain query starts again for each row, so its cost is quadratic.
#pragma once

#include <functional>
#include <span>
#include <string>

#include <duckdb/main/extension/extension_loader.hpp>

#include "zset/batch.hpp"

namespace deltaic::sql {

/// Where a fold has got to. Both parts are empty before the first row.
struct FoldState {
  std::string memory;
  /// The value so far, in the row encoding; empty stands for NULL.
  std::string value;
};

/// Takes one row, as the encodings of its arguments. Several threads may call it at once.
using FoldStep = std::function<void(FoldState&, std::span<const char* const> arguments)>;

/// The step of `deltaic_ema`, `deltaic_tema` or `product`; empty for any other name.
FoldStep built_in_fold(const std::string& function);

inline constexpr const char* kScanFunction = "deltaic_scan";

/// A user's fold. It must give the same answers for the same rows, because retracting a row runs it again.
struct Callback {
  std::string initial_state;
  std::function<duckdb::Value(std::string& state, const duckdb::Value& row)> step;
};

/// For the whole process. Registering a name again replaces its callback.
void register_callback(const std::string& name, Callback callback);
/// Call before the code that the callbacks run goes away, as when an interpreter exits.
void forget_callbacks();
bool has_callback(const std::string& name);
/// The step of `deltaic_scan`, whose one argument is the row. It looks the name up each time that it runs.
FoldStep callback_fold(std::string name, duckdb::LogicalType row, duckdb::LogicalType result);

void register_folds(duckdb::ExtensionLoader& loader);

}  // namespace deltaic::sql
