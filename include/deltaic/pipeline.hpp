/// Pipelines: what `deltaic run` does with a SQL file, and with each step of a Python file.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "deltaic/store.hpp"

namespace deltaic {

struct StepReport {
  std::string name;
  /// `changed`, `unchanged` or `skipped`; for a view, the strategy of its refresh.
  std::string outcome;
  /// Rows inserted plus rows deleted.
  std::uint64_t rows = 0;
  double seconds = 0;
};

/// One aligned line, without its end.
DELTAIC_API std::string to_string(const StepReport& report);

/// One run of a named piece of work, as one transaction. It notes what the store's calls read meanwhile, so
/// that the next run knows whether it has anything to do, and where it left off. Destroying it rolls back.
class DELTAIC_API Step {
 public:
  /// `code` identifies what the step does, such as by a hash. The store must not be moved meanwhile.
  Step(Store& store, const std::string& pipeline, const std::string& name, const std::string& code,
       bool always = false);
  ~Step();

  /// False if the last run had this code and read only tables, and no table that it used has changed since.
  bool is_needed() const;
  /// What changed since the step's last run read this table; on the first run, every row.
  Delta read_delta(const std::string& table);
  /// `read_files` says that the step read something outside the store by its own means.
  StepReport commit(bool read_files = false);
  void roll_back();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// For `Store::run`.
struct ScriptOptions {
  /// Tables, and the files that take their place. Statements that write those tables are left out.
  std::map<std::string, std::string> stand_ins;
  std::function<void(const StepReport&)> on_step;
  /// Receives the rows of each query.
  std::function<void(const Result&)> on_rows;
  /// If set, the store is then followed, in place of one refresh.
  std::optional<FollowOptions> follow;
};

/// Refreshes every view, and reports those that had work to do.
DELTAIC_API std::vector<StepReport> refresh_pipeline(Store& store);
/// Adds the rows of a sample file to a table, which it creates if need be. From then on the store is on
/// trial: it creates no sink, and its statements write no file.
DELTAIC_API void load_stand_in(Store& store, const std::string& table, const std::string& file);
/// The first rows of every table and view, for a person to read.
DELTAIC_API std::string preview(Store& store);

}  // namespace deltaic
