// What a store holds. Objects are values: a transaction changes one by putting a copy in its place.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/blob.hpp"
#include "index/index.hpp"
#include "zset/batch.hpp"

namespace deltaic::store {

/// Never used twice in one store. Zero is no object.
using ObjectId = std::uint64_t;
using Version = std::uint64_t;
/// Stays with a row from its insert to its delete. Later rows have greater ids.
using RowId = std::int64_t;
/// Microseconds: a span, or an event time counted from 1970.
using Time = std::int64_t;
/// Before all times: a watermark that has not started, or a row without a time.
inline constexpr Time kNoTime = INT64_MIN;
/// The watermark of an input that is complete.
inline constexpr Time kEndOfTime = INT64_MAX;
inline constexpr Time kOneDay = 86'400'000'000;

/// These numbers are stored.
enum class ObjectKind : std::uint8_t {
  kTable,
  kMaterializedView,
  kSqlView,
  kMacro,
  kType,
  kSchema,
  kNote,
  kSink
};

/// As `deltaic_objects()` and errors show it.
const char* to_string(ObjectKind kind);
inline bool has_rows(ObjectKind kind) { return kind <= ObjectKind::kMaterializedView; }
/// Tables and both kinds of view cannot have the same name.
inline bool share_names(ObjectKind a, ObjectKind b) {
  return a == b || std::max(a, b) <= ObjectKind::kSqlView;
}

inline constexpr const char* kDefaultSchema = "main";

/// Compared without regard to ASCII case, as in DuckDB. A schema's own name has an empty `schema`.
struct Name {
  std::string schema = kDefaultSchema;
  std::string name;

  /// For messages and reports: without quotes, and without the default schema.
  std::string to_string() const;
  /// Quoted, with the schema.
  std::string to_sql() const;
  bool operator==(const Name& other) const;
};

struct Column {
  std::string name;
  duckdb::LogicalType type;
  bool not_null = false;
  /// The SQL of its default, or empty.
  std::string default_sql;
  /// What rows older than the column hold in it, in the row encoding. Empty means NULL.
  std::string backfill;
  /// Nobody chose its type: it, or a part of it, had only been NULL, and takes the first real type that
  /// comes.
  bool is_untyped = false;

  bool operator==(const Column&) const = default;
};

/// What becomes of a row that would change the past of an insert-only view. These numbers are stored.
enum class OnConflict : std::uint8_t { kFail, kReject, kIgnore };

/// Where a source reads or a sink writes. The store does not look at the settings.
struct Connector {
  std::string uri;
  std::map<std::string, std::string> settings;
  /// The folder of the store that `uri` is meant for (see project.hpp).
  std::string home;
  /// Whether `uri` is a path in that store's project, and so counts from `home`.
  bool is_in_project = false;
  /// What `uri` was in format 1. The paths in a bookmark of then start with it.
  std::string former_uri;

  bool operator==(const Connector&) const = default;
};

/// The options of `WITH (...)`, and those that only the builder sets.
struct Options {
  /// A view with this is insert-only: it is never rebuilt, and its inputs keep the changes that it has not
  /// read.
  bool append_only = false;
  /// Rebuild when more than this share of an input changed; 1 means never.
  double p = 0.3;
  bool ivm = true;
  bool refresh_on_commit = false;
  std::optional<std::uint64_t> retain_versions;
  std::optional<std::uint64_t> retain_microseconds;

  OnConflict on_conflict = OnConflict::kFail;
  /// If set, each new row of this input meets the other inputs as they are then, once.
  ObjectId enriched_input = 0;
  /// In place of `p`, for these inputs.
  std::map<ObjectId, double> input_p;

  /// A continuous table is an insert-only view whose rows are appended when they are final.
  bool continuous = false;
  /// The time column, or empty. That of a continuous table comes from its query.
  std::string event_time;
  Time lateness = 0;
  /// For these two, zero means none.
  Time expire_after = 0;
  Time range = 0;
  /// A row further ahead of the wall clock does not move the watermark. `kEndOfTime` ignores the clock.
  Time max_ahead = kOneDay;
  bool skips_failing_rows = false;

  /// A source is a table that has one, and only that writes it. A sink is an insert-only reader without rows.
  std::optional<Connector> connector;
  /// If false, a source drops its rows once every reader has them.
  bool keeps_rows = true;

  bool operator==(const Options&) const = default;
};

/// What an object is, apart from what it holds.
struct Definition {
  ObjectKind kind = ObjectKind::kTable;
  Name name;
  /// Of an object that has rows. Change them only through `Transaction::set_columns`.
  std::vector<Column> columns;
  /// Numbers of columns.
  std::vector<std::size_t> primary_key;
  /// False if the key is only declared: nothing checks it, so nothing may rely on it.
  bool key_is_checked = true;
  /// The SQL of each CHECK constraint.
  std::vector<std::string> checks;
  Options options;
  /// A materialized view's query, or the statement that creates a SQL view, macro or type.
  std::string sql;
  /// The objects that `sql` refers to, also through SQL views and macros.
  std::vector<ObjectId> dependencies;
  /// Whatever else a view needs to get the same plan again. The store does not look inside. Also the
  /// bytes of a note.
  std::string plan_notes;

  Types types() const;
  bool has_reliable_key() const { return !primary_key.empty() && key_is_checked; }
  bool is_source() const { return kind == ObjectKind::kTable && options.connector; }
  std::optional<std::size_t> find_column(std::string_view column) const;
  bool operator==(const Definition&) const = default;
};

/// A place in one object's changelog. It is exact between the statements of a transaction, too.
struct Position {
  /// Rows inserted plus rows deleted so far.
  std::uint64_t changed_rows = 0;
  RowId next_row_id = 0;

  bool operator==(const Position&) const = default;
};

/// Batches of flat vectors.
using Chunks = std::vector<std::unique_ptr<duckdb::DataChunk>>;

/// Some rows with their ids, in one blob: inline in the row encoding, or a Parquet file.
struct Piece {
  BlobPtr blob;
  std::uint64_t rows = 0;
  /// All its ids are in this half-open range.
  RowId first_row_id = 0;
  RowId end_row_id = 0;
  /// Which of `Contents::layouts` it was written in.
  std::size_t layout = 0;
  /// In place of the blob, for rows that only pass through one statement (see passing_rows.hpp).
  std::shared_ptr<const Chunks> unwritten;
  /// It was cut off because no more rows fitted, however few and however well compressed they are.
  bool is_full = false;
};

/// A piece of an object's current rows, whose ids ascend.
struct Segment {
  Piece piece;
  /// How many of its rows are in `Contents::dead`.
  std::uint64_t dead_rows = 0;
  struct Times {
    Time least = INT64_MAX;
    Time greatest = kNoTime;
  };
  /// Bounds on the event times of its rows, once expiry has looked.
  std::optional<Times> times;

  std::uint64_t live_rows() const { return piece.rows - dead_rows; }
};

/// What one statement did to one object. It inserted the ids from its start to its end; each of those rows is
/// now either current or among the deleted rows of a later change, so inserted rows are never stored twice.
struct Change {
  Position start;
  Position end;
  /// Zero until it is committed.
  Version version = 0;
  std::uint64_t microseconds_since_epoch = 0;
  std::vector<Piece> deleted;
};

/// How far event time has come in one object.
struct Timeline {
  /// No row before it is expected any more. Only `reset_watermark` lowers it.
  Time watermark = kNoTime;
  /// From a row on, the watermark that rows are judged by: after a call of `advance_watermark`, or where a
  /// source turns to another partition. Kept until every reader has passed it.
  struct Advance {
    RowId first_row = 0;
    Time time = 0;
  };
  std::vector<Advance> advances;
  /// The time of the latest row that has expired.
  Time latest_expired = kNoTime;
  /// Of a continuous table: it has written no row from its watermark on.
  bool holds_rows = false;
  /// Of a source that does not keep its rows: some are gone.
  bool has_dropped_rows = false;

  /// Rows that did not raise the watermark as their times say. Kept until every reader has passed them.
  struct Restraint {
    RowId first_row = 0;
    RowId end_row = 0;
    /// Those with a later time did not move it at all.
    Time latest_tame = kEndOfTime;
    /// None raised it past this.
    Time held_at = kEndOfTime;
  };
  std::vector<Restraint> restraints;
  /// How many rows have come from beyond `max_ahead`.
  std::uint64_t rows_ahead = 0;
  /// Of a mirror: its original has let the rows up to this time expire, by this column.
  Time outlived = kNoTime;
  std::size_t outlived_column = 0;
};

/// An object's rows and the extent of its history. Outside the store, read only `rows` and `position`.
struct Contents {
  std::uint64_t rows = 0;
  Position position;
  /// The changelog reaches back to this position, which the object had at this version.
  Position history_start;
  Version history_start_version = 0;
  /// How many versions the changelog holds.
  std::uint64_t history_versions = 0;
  /// The end of the changelog, which is not yet committed.
  std::vector<std::shared_ptr<const Change>> uncommitted;

  /// The types that the columns have had, oldest first; the last are the current ones.
  std::shared_ptr<const std::vector<Types>> layouts;
  /// In the order of their row ids.
  std::vector<Segment> segments;
  /// The ids of deleted rows that segments still hold.
  Index dead;
  /// Finds a row by key or by value (see locator.hpp). Absent until something needs it.
  std::optional<Index> locator;
  /// No row that the locator knows has a key whose encoding is greater.
  std::string greatest_key;
  Timeline timeline;
  /// The count of changed rows after the last delete, other than by expiry from an append-only object.
  std::uint64_t grows_since = 0;
  /// The size of the deleted rows in the committed changelog.
  std::uint64_t history_bytes = 0;
};

/// How far a reader has read one of its inputs.
struct InputCursor {
  ObjectId input = 0;
  Position position;
  /// Present if the reader follows the input's watermark.
  std::optional<Time> watermark;
};

/// What a view keeps between refreshes.
struct Progress {
  std::vector<InputCursor> cursors;
  /// The state of its operators. The store saves and merges these, and keeps their order. No run may
  /// belong to two objects.
  std::vector<Index> indexes;
  /// Of the plan that the state belongs to. The store sets it to zero when something that the plan was made
  /// from has changed, and the view must then be planned and built again.
  std::uint64_t fingerprint = 0;
  /// Why the last refresh failed, or empty.
  std::string error;
  /// For a query whose answer can change although no input has.
  bool always_stale = false;
  /// How far a source has read, or a sink has written. The store does not look inside.
  std::string bookmark;
};

struct Object {
  ObjectId id = 0;
  std::shared_ptr<const Definition> definition;
  /// The committed versions that created it, and that last changed its rows or definition.
  Version created = 0;
  Version version = 0;
  Contents contents;
  Progress progress;

  ObjectKind kind() const { return definition->kind; }
  /// As users know it.
  const char* kind_name() const {
    if (definition->is_source()) return "source";
    return definition->options.continuous ? "continuous table" : to_string(kind());
  }
  bool has_moved_since(const InputCursor& cursor) const {
    return contents.position != cursor.position ||
           (cursor.watermark && *cursor.watermark != contents.timeline.watermark);
  }
  std::string name() const { return definition->name.to_string(); }
  bool has_history_since(const Position& since) const {
    return since.changed_rows >= contents.history_start.changed_rows;
  }
  /// Whether it is append-only and has lost no row since, so that its new rows are all that a reader needs.
  bool has_only_grown_since(const Position& since) const {
    return definition->options.append_only && since.changed_rows >= contents.grows_since;
  }
  bool has_deletes_since(const Position& since) const {
    const auto inserted = static_cast<std::uint64_t>(contents.position.next_row_id - since.next_row_id);
    return contents.position.changed_rows - since.changed_rows > inserted;
  }
};

using ObjectPtr = std::shared_ptr<const Object>;

}  // namespace deltaic::store
