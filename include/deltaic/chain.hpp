/// Chains: functions that run only on the files or rows that are new, changed or failed.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "deltaic/builder.hpp"
#include "deltaic/function.hpp"

namespace deltaic {

struct FileEntry {
  /// Below the folder that was listed, with `/` between the names.
  std::string path;
  std::int64_t size = 0;
  /// Microseconds since 1970.
  std::int64_t mtime = 0;
  /// Differs whenever the content does.
  std::string etag;
};

/// For `Store::read_storage` and `Store::read_dataset`.
struct ReadOptions {
  /// Whether the functions that follow reuse their stored results.
  bool delta = false;
  /// The fields that identify a record. By default `file.path`, or the dataset's key.
  std::vector<std::string> delta_on;
  /// The same fields in the saved dataset, if they have other names there.
  std::vector<std::string> delta_result_on;
  /// The fields that tell whether a record was edited. By default all others.
  std::vector<std::string> delta_compare;
  /// Runs again the records that failed or gave no row.
  bool delta_retry = false;
  /// And those whose result has this field set.
  std::string retry_field;
  bool keep_deleted = false;
  /// If false, a listing that the store already has is used as it is.
  bool update = true;
  /// Gives all files below an address such as `s3://bucket/folder`, or throws.
  std::function<std::vector<FileEntry>(const std::string& folder)> list_remote;
};

/// How far one function has come, in records.
struct FunctionProgress {
  std::string name;
  std::uint64_t reused = 0;
  /// `done` and `failed` count towards this.
  std::uint64_t to_run = 0;
  std::uint64_t done = 0;
  std::uint64_t failed = 0;
  bool finished = false;
};

/// A bar and the counts, as one line without its end.
DELTAIC_API std::string to_string(const FunctionProgress& progress);

struct RunOptions {
  /// Called up to ten times a second, and when a function has finished.
  std::function<void(const FunctionProgress&)> on_progress;
  /// Called if records are missing from the rows, because a function failed on them, and for each
  /// function whose results cannot be reused.
  std::function<void(const std::string&)> on_warning;
};

/// The fields by which the records of two chains are matched.
struct Match {
  std::vector<std::string> left;
  /// If empty, the same as `left`.
  std::vector<std::string> right;
};

struct DiffOptions {
  Match on;
  /// By default, all columns that both sides have.
  Match compare;
  bool added = true;
  bool deleted = true;
  bool modified = true;
  bool same = false;
  /// If not empty, names a column that holds `A`, `D`, `M` or `S`.
  std::string status_column;
};

/// A recipe for rows. Each method returns a new chain, and only `save`, `fetch` and `count` do any work. A
/// field is a column, a path into one such as `file.path`, or a SQL expression. The store must outlive it.
class DELTAIC_API Chain {
 public:
  /// Adds the function's result as a column.
  Chain map(const std::string& column, Function function) const;
  /// The function gives a list, and the record becomes a row for each item.
  Chain gen(const std::string& column, Function function) const;
  /// Like `gen`, for each group. Each argument is a list, and only the fields of `by` stay.
  Chain agg(const std::string& column, Function function, const std::vector<std::string>& by) const;

  Chain filter(const std::string& predicate) const;
  Chain mutate(const std::string& column, const std::string& expression) const;
  Chain select(const std::vector<std::string>& fields) const;
  /// One row for each value of `fields`, the least one. Without fields, each row once.
  Chain distinct(const std::vector<std::string>& fields = {}) const;
  /// The least `count` rows, column by column. For files, those with the first paths.
  Chain limit(std::uint64_t count) const;
  /// Each metric is a SQL aggregate, such as `agg::to_sql` gives.
  Chain group_by(const std::vector<std::string>& by, const Named<std::string>& metrics) const;

  /// A join. A right column whose name is taken gets the prefix `right_`.
  Chain merge(const Chain& right, const Match& on, JoinKind how = JoinKind::kLeft) const;
  Chain union_all(const Chain& other) const;
  /// The rows that match none of `other`; by default, on all columns that both have.
  Chain subtract(const Chain& other, const Match& on = {}) const;
  /// How these rows differ from those of `older`.
  Chain diff(const Chain& older, const DiffOptions& options) const;

  /// Runs the functions, committing their results as they come, and makes the dataset `name` hold the rows.
  /// Returns the dataset's version.
  std::uint64_t save(const std::string& name, const RunOptions& options = {}) const;
  /// These run the functions on every record, and store nothing.
  Result fetch(const RunOptions& options = {}) const;
  std::uint64_t count(const RunOptions& options = {}) const;

 private:
  friend class Store;
  struct State;
  explicit Chain(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

}  // namespace deltaic
