#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/result.hpp"

namespace deltaic {

struct OpenOptions {
  /// Never takes the writer's lock, and never creates the store.
  bool read_only = false;
};

/// What a statement can refer to beside the store.
struct Arguments {
  /// Values for `?` or `$1` in the last statement.
  std::vector<Value> params;
  /// In place of `params`, for other types and for `$name`: one row, with a column for each parameter.
  std::optional<Rows> param_row;
  /// Rows that the statements can read by name.
  std::map<std::string, Rows> tables;
};

struct AppendOptions {
  std::vector<std::string> pk;
  /// When false, a table that this call creates does not check its key, and no plan relies on it.
  bool fail_on_conflict = true;
};

enum class Strategy : std::uint8_t { kSkipped, kIncremental, kPartial, kFull };
DELTAIC_API const char* to_string(Strategy strategy);

/// What a refresh did for one object.
struct RefreshReport {
  std::string name;
  Strategy strategy = Strategy::kSkipped;
  std::string reason;
  std::uint64_t rows_in = 0;
  std::uint64_t rows_out = 0;
  double seconds = 0;
};

/// A folder of tables and views. Calls from several threads take turns.
class DELTAIC_API Store {
 public:
  /// Opens the store in `folder`. A missing or empty folder becomes a store at the first write.
  static Store open(const std::filesystem::path& folder, const OpenOptions& options = {});
  /// A store that is removed when it closes.
  static Store temporary();

  Store(Store&&) noexcept;
  Store& operator=(Store&&) noexcept;
  ~Store();

  /// Runs one or more statements, and returns the result of the last.
  Result sql(const std::string& text, Arguments arguments = {});
  /// Brings every view up to date, or only `name` and what it reads.
  std::vector<RefreshReport> refresh(const std::optional<std::string>& name = {}, bool full = false);
  /// Adds rows, creating the table if need be. A stored row sent again is skipped; the same key with other
  /// values is a `ConflictError`. Returns whether anything changed.
  bool append_table(const std::string& name, Rows rows, const AppendOptions& options = {});

  /// The newest committed version.
  std::uint64_t version();
  /// Makes the call that is running throw `Interrupted`. Safe from any thread.
  void interrupt();
  /// Rolls back an open transaction and gives up the writer's lock.
  void close();

 private:
  struct Impl;
  explicit Store(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic
