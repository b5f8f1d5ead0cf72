#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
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
  /// How long a write waits for another process's writer, and for another connection's open transaction.
  /// Without it or `$DELTAIC_WAIT`, the first is refused at once, and the second is waited for 30 seconds.
  std::optional<std::chrono::duration<double>> timeout;
  /// Makes a new store with this many shards (see shards.hpp). A store that exists must have just so many.
  std::optional<std::size_t> shards;
};

/// What a statement can refer to beside the store.
struct Arguments {
  /// Values for `?` or `$1` in the last statement.
  std::vector<Value> params;
  /// In place of `params`, for other types and for `$name`: one row, with a column for each parameter.
  std::optional<Rows> param_row;
  /// Rows that the statements can read by name.
  std::map<std::string, Rows> tables;
  /// Called with the result of each statement, as soon as it has run.
  std::function<void(const Result&)> on_result;
  /// Called with what the user should know although a statement succeeded, such as that a view recomputes.
  std::function<void(const std::string&)> on_warning;
};

/// Bounds a changelog, as the options `retain_t` and `retain_n` do. What is not set stays as it was.
struct Retention {
  std::optional<std::chrono::microseconds> time;
  std::optional<std::uint64_t> versions;
};

struct WriteOptions {
  /// The key of a table that the call creates. For one that exists, its key or nothing.
  std::vector<std::string> pk;
  Retention retention;
};

struct AppendOptions {
  std::vector<std::string> pk;
  /// When false, a table that this call creates does not check its key, and no plan relies on it.
  bool fail_on_conflict = true;
  Retention retention;
};

/// The net change to a table or view since some version.
struct Delta {
  /// Its columns, and then `_weight`.
  Result zset;
  /// The rows that came.
  Result upserts;
  /// The keys that are gone; without a key, the rows that went.
  Result deletes;
  /// Whether this is all of the current rows instead, because the changelog does not reach back that far.
  /// Whatever was read before must then be forgotten.
  bool is_full = false;
  /// Where the next delta starts.
  std::uint64_t version = 0;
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

/// How far a stream job has come since it started.
struct StreamStatus {
  /// Read by its sources, and written by its sinks.
  std::uint64_t rows_in = 0;
  std::uint64_t rows_out = 0;
  /// What the sources have yet to read: of files, and of topics.
  std::uint64_t lag_bytes = 0;
  std::uint64_t lag_messages = 0;
  /// The earliest of the sources' watermarks, or empty.
  std::string watermark;
};

struct FollowOptions {
  /// Asked often, from any thread. Once it is true, the work in hand is committed and the call returns.
  std::function<bool()> should_stop;
  /// Called after each look at the sources.
  std::function<void(const StreamStatus&)> on_status;
  /// Goes on although there is no source left and nothing waits for the clock, as others may yet write.
  bool is_endless = false;
};

/// What a long call is doing.
struct Activity {
  /// The object that is being built or refreshed, or empty.
  std::string object;
  /// For that object, so far.
  std::uint64_t rows_read = 0;
};

enum class GraphFormat : std::uint8_t { kText, kMermaid };

class Builder;
class Chain;
struct ReadOptions;
struct ScalarFunction;
struct ScriptOptions;

/// A connection to a folder of tables and views. Calls on it from several threads take turns; with a
/// connection each, reads wait for nobody and writes share their syncs.
class DELTAIC_API Store {
 public:
  /// Opens the store in `folder`. A missing or empty folder becomes a store at the first write. If this
  /// process has the folder open, this is another connection to that.
  static Store open(const std::filesystem::path& folder, const OpenOptions& options = {});
  /// A store that is removed when it closes.
  static Store temporary(std::optional<std::chrono::duration<double>> timeout = {});

  Store(Store&&) noexcept;
  Store& operator=(Store&&) noexcept;
  ~Store();

  /// Another connection to the same store, with its own transaction, settings and temporary objects. It does
  /// not wait for this one's call.
  Store connect();

  /// Runs one or more statements, and returns the result of the last.
  Result sql(const std::string& text, Arguments arguments = {});
  /// Reads the sources, brings every view up to date and feeds the sinks; or only `name` and what it reads.
  std::vector<RefreshReport> refresh(const std::optional<std::string>& name = {}, bool full = false);
  /// Refreshes whenever a source has more or the clock makes a view due, until it is told to stop or every
  /// source has ended. Without a source it goes on while anything waits for the clock. It has a
  /// connection of its own, with the settings of this one, and lets other writers in between its rounds.
  void follow(const FollowOptions& options = {});
  /// Hears what the user should know although a call succeeded, unless that call has a listener of its own.
  void on_warning(std::function<void(const std::string&)> listener);

  // Each write creates its table if need be, matches columns by name, and returns whether anything changed. A
  // new column or a wider type in `rows` extends the table; any other mismatch is an `InputError`.

  /// Adds rows. With a key, a stored row sent again is skipped, and its key with other values is a
  /// `ConflictError`.
  bool append_table(const std::string& name, Rows rows, const AppendOptions& options = {});
  /// `rows` is the whole state of a table with a key. Only the difference is stored.
  bool merge_table(const std::string& name, Rows rows, const WriteOptions& options);
  /// The same, for a table that need not have a key.
  bool write_table(const std::string& name, Rows rows, const WriteOptions& options = {});
  /// `zset` has the table's columns and `_weight`. Retracting a row that is absent is a `ConflictError`.
  bool apply_zset(const std::string& name, Rows zset, const WriteOptions& options = {});

  Result read_table(const std::string& name);
  /// Without `since`, a full one.
  Delta read_delta(const std::string& name, std::optional<std::uint64_t> since = {});

  /// Lets the SQL of every connection to this store call a function (see function.hpp), until this one
  /// closes. A materialized view stores its results, and so calls it once for each distinct argument.
  void create_function(const std::string& name, ScalarFunction function);

  /// Starts a chain (see builder.hpp). Its view is rebuilt when more than the share `p` of this source
  /// changed, or without one when that is quicker.
  Builder trickle(const std::string& name, std::optional<double> p = {});
  /// These start a chain of functions (see chain.hpp). `uri` is a folder, a file or a glob.
  Chain read_storage(const std::string& uri, const ReadOptions& options);
  Chain read_dataset(const std::string& name, std::optional<std::uint64_t> version,
                     const ReadOptions& options);
  /// Drops a saved chain's view, its versions and the stored results of its functions.
  void delete_dataset(const std::string& name);
  /// Makes the store match a script and refreshes it, in one transaction (see pipeline.hpp). An unchanged
  /// `CREATE` does nothing, a changed one replaces but never drops a table's rows, and others run each time.
  void run(const std::string& script, const ScriptOptions& options);
  /// The same for files, and folders of them. The store remembers which objects each file has made.
  void run_project(const std::vector<std::filesystem::path>& paths, const ScriptOptions& options);

  /// Commits all that `body` does to this store at once, or nothing if it throws. Other threads on this
  /// connection wait. Unless it `writes`, other writers go on until its first write, which is a
  /// `ConflictError` if they have changed what it has read.
  void transaction(const std::function<void()>& body, bool writes = false);

  /// Which objects read which, from sources to sinks.
  std::string graph(GraphFormat format = GraphFormat::kText);
  /// The `CREATE` statements, for a person to read, of the objects whose names this glob takes.
  std::string schema(const std::string& glob = "*");
  /// Copies the newest version and its history into a missing or empty folder, which then opens as a store.
  /// Another process may write meanwhile. Returns that version. To the URI of an object store, it sends what
  /// earlier backups there lack; see `restore`.
  std::uint64_t backup(const std::filesystem::path& folder);

  /// The newest committed version.
  std::uint64_t version();
  /// Makes the call that is running throw `Interrupted`, and each `follow` unless it `spares_followers`. Safe
  /// from any thread.
  void interrupt(bool spares_followers = false);
  /// Safe from any thread.
  Activity activity();
  /// Ends each `follow` and rolls back an open transaction. The writer's lock goes with the last connection
  /// that has written.
  void close();

 private:
  friend class Builder;
  friend class Chain;
  friend class Step;
  friend class QueryStream;
  friend class Server;
  friend class Subscription;
  friend DELTAIC_API void load_stand_in(Store& store, const std::string& table, const std::string& file);
  struct Impl;
  explicit Store(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace deltaic
