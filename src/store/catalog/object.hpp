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
#include "base/persistent_map.hpp"
#include "index/index.hpp"
#include "store/catalog/dead_ids.hpp"
#include "store/catalog/kind.hpp"
#include "zset/batch.hpp"

namespace deltaic::store {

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
  /// Of a generated column: the SQL that gives its value from the others. The value is stored like any other.
  std::string generated_sql;

  bool is_generated() const { return !generated_sql.empty(); }
  bool operator==(const Column&) const = default;
};

/// From `CREATE INDEX`, or without a name from a `UNIQUE` constraint.
struct DeclaredIndex {
  std::string name;
  bool is_unique = false;
  /// Numbers of columns: those of its key, or else those that its expressions read.
  std::vector<std::size_t> columns;
  /// The SQL of each part of its key, unless all are plain columns.
  std::vector<std::string> expressions;
  std::optional<std::string> comment;

  bool operator==(const DeclaredIndex&) const = default;
};

/// What an index of rows is on.
struct IndexKey {
  /// As in `Layout`. With expressions, these are the columns that they read.
  std::vector<std::size_t> column_ids;
  std::vector<std::string> expressions;
  /// Whether it has the rows with a NULL in their key.
  bool has_nulls = false;

  auto operator<=>(const IndexKey&) const = default;
};

/// An index of another object's rows that a view's joins probe.
struct SharedIndex {
  ObjectId object = 0;
  IndexKey key;

  auto operator<=>(const SharedIndex&) const = default;
};

/// What an object is, apart from what it holds.
struct Definition {
  Kind kind;
  Name name;
  /// Of an object that has rows. Change them only through `Transaction::set_columns`.
  std::vector<Column> columns;
  /// Numbers of columns.
  std::vector<std::size_t> primary_key;
  /// False if the key is only declared: nothing checks it, so nothing may rely on it.
  bool key_is_checked = true;
  /// The SQL of each CHECK constraint.
  std::vector<std::string> checks;
  /// A materialized view's query, or the statement that creates a SQL view, macro or type.
  std::string sql;
  /// The objects that `sql` refers to, also through SQL views and macros.
  std::vector<ObjectId> dependencies;
  /// Whatever else a view needs to get the same plan again. The store does not look inside. Also the
  /// bytes of a note.
  std::string plan_notes;
  std::vector<DeclaredIndex> indexes;
  /// Of a view without a primary key: columns on which its query makes its rows unique. It serves look-ups.
  std::vector<std::size_t> implied_key;
  /// By the names of their columns. That of the object itself has an empty one.
  std::map<std::string, std::string> comments;
  /// Of a view, in order.
  std::vector<SharedIndex> probed;
  /// As in `Layout`: the columns whose hash says which shard has a row. A view need have none.
  std::vector<std::size_t> shard_key;
  /// Each of its rows is on one shard, and none is at the head.
  bool is_split = false;

  Types types() const;
  /// The numbers of the columns that are not generated.
  std::vector<std::size_t> written_columns() const;
  bool has_reliable_key() const { return !primary_key.empty() && key_is_checked; }
  bool calls_for_indexes() const { return has_reliable_key() || !implied_key.empty() || !indexes.empty(); }
  bool is_source() const { return kind.is<Source>(); }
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

/// The columns that an object had at some time. Each keeps its id through any change of name, type or place.
struct Layout {
  Types types;
  /// They ascend, and none is given twice.
  std::vector<std::size_t> ids;

  std::optional<std::size_t> place_of(std::size_t id) const;
  bool operator==(const Layout&) const = default;
};

/// Batches of flat vectors.
using Chunks = std::vector<std::unique_ptr<duckdb::DataChunk>>;

/// Some rows with their ids, in one blob: inline in the row encoding, or a file of columns.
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

  bool has_gaps() const { return rows != static_cast<std::uint64_t>(end_row_id - first_row_id); }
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
  /// Those ids, in memory. Null if there are none.
  std::shared_ptr<const DeadIds> dead_ids;

  std::uint64_t live_rows() const { return piece.rows - dead_rows; }
  /// For ids that are in `Contents::dead` already.
  void set_dead_rows(std::uint64_t count);
};

/// Deleted rows that only the changelog still needs. Their ids ascend.
struct HistoryPiece {
  Piece piece;
  /// Bounds on the counts of changed rows at the ends of the changes that deleted them.
  std::uint64_t first_death = 0;
  std::uint64_t last_death = 0;
};

/// Ascending row ids, each as a varint of its distance from the one before, or from `first`.
struct IdList {
  std::uint64_t count = 0;
  RowId first = 0;
  RowId end = 0;
  /// The bytes are in one of these two.
  std::string few;
  BlobPtr many;
};

/// What one statement did to one object. It inserted the ids from its start to its end. The rows that it
/// deleted are still in a segment or in a piece of history, so no row is stored twice.
struct Change {
  Position start;
  Position end;
  /// Zero until it is committed.
  Version version = 0;
  std::uint64_t microseconds_since_epoch = 0;
  /// Further deleted rows, in any order, which it took out of their segments itself.
  std::vector<Piece> taken;
  std::vector<IdList> deleted;
  /// At the head of a split object, in place of those two: what it did to a shard. The ids that it inserted
  /// go to these in turn.
  struct Move {
    std::size_t shard = 0;
    Position start;
    Position end;

    RowId inserted() const { return end.next_row_id - start.next_row_id; }
    std::uint64_t deleted() const { return end.changed_rows - start.changed_rows - inserted(); }
  };
  std::vector<Move> moves;

  bool has_deletes() const {
    return !taken.empty() || !deleted.empty() || std::ranges::any_of(moves, &Move::deleted);
  }
  std::vector<BlobPtr> blobs() const;
  std::uint64_t bytes() const;
};

/// Gives the ids of the rows whose key has some hash (see index/id_run.hpp). It has each live row below its
/// end, and others until a merge drops them.
struct RowIndex {
  IndexKey key;
  Index entries;
  RowId end_row_id = 0;
  /// Some view probes it, so it stays whatever the definition calls for.
  bool is_shared = false;
  /// If known: no row has a greater integer or time in the key's first column.
  std::optional<std::int64_t> ceiling;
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

struct Object;

/// What an object takes on disk, by what it is for.
struct Footprint {
  Footprint() = default;
  explicit Footprint(const Object& object);

  std::uint64_t rows = 0;
  std::uint64_t indexes = 0;
  std::uint64_t history = 0;
  /// Of its operators.
  std::uint64_t state = 0;
};

/// What the head knows of an object's rows and state on one shard. The positions are that shard's own.
struct Share {
  std::uint64_t rows = 0;
  Position position;
  /// Where it was when the head's changelog starts.
  Position history_start;
  Footprint bytes;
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
  /// The end of the changelog, which is not yet committed, by the changed rows before each change.
  PersistentMap<std::uint64_t, std::shared_ptr<const Change>> uncommitted;

  /// Oldest first; the last is the current one.
  std::shared_ptr<const std::vector<Layout>> layouts;
  /// In the order of their row ids.
  std::vector<Segment> segments;
  /// The ids of deleted rows that segments still hold.
  Index dead;
  /// Which file each row came from (see origins.hpp).
  Index origins;
  std::vector<HistoryPiece> history;
  /// One that is missing is built when it is needed (see row_index.hpp).
  std::vector<RowIndex> indexes;
  Timeline timeline;
  /// The count of changed rows after the last delete, other than by expiry from an append-only object.
  std::uint64_t grows_since = 0;
  /// The sum of `Change::bytes` over the committed changelog.
  std::uint64_t changelog_bytes = 0;
  /// At the head, one for each shard, if the shards hold its rows or some of its state.
  std::vector<Share> shares;

  const Layout& layout() const { return layouts->back(); }
  bool is_covered_by(const RowIndex& index) const { return index.end_row_id == position.next_row_id; }

  /// Moves the position to the end of a change that starts at it.
  void log(Change change);
};

/// How far a reader has read one of its inputs.
struct InputCursor {
  ObjectId input = 0;
  Position position;
  /// Present if the reader follows the input's watermark.
  std::optional<Time> watermark;
  /// Until the watermark reaches this, moving it alone changes none of the reader's rows.
  Time awaited = kNoTime;
};

/// What a view has seen of the price of its work. Zero is unknown.
struct Costs {
  /// Of its last build, for each row of its inputs.
  double build_seconds_per_row = 0;
  /// The share of its inputs whose change takes as long as a build.
  double break_even = 0;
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
  Costs costs;
  /// The time of its last refresh, if it reads the clock or has `every`.
  Time refreshed_at = kNoTime;
  /// Present if it reads the clock: the first time after that at which its rows can be others.
  std::optional<Time> due;
  /// What the user's functions gave for the arguments that its rows have. Unlike its state, these outlast a
  /// rebuild.
  std::vector<Index> results;

  bool is_due_at(Time now) const { return due && (now >= *due || now < refreshed_at); }
};

struct Object {
  ObjectId id = 0;
  std::shared_ptr<const Definition> definition;
  /// The committed versions that created it, and that last changed its rows or definition.
  Version created = 0;
  Version version = 0;
  Contents contents;
  Progress progress;
  /// The last version that changed its name or its columns, of which its changelog says nothing.
  Version reshaped = 0;

  const Kind& kind() const { return definition->kind; }
  Category category() const { return kind().category(); }
  /// Whether this is the head's record of rows that the shards hold. Its counts and positions are their sums.
  bool is_on_shards() const { return definition->is_split && !contents.shares.empty(); }
  bool has_moved_since(const InputCursor& cursor) const {
    return contents.position != cursor.position ||
           (cursor.watermark && *cursor.watermark != contents.timeline.watermark);
  }
  /// The ids of some of its columns. Any other number stays.
  std::vector<std::size_t> column_ids(std::vector<std::size_t> columns) const {
    for (std::size_t& column : columns)
      column = column < contents.layout().ids.size() ? contents.layout().ids[column] : column;
    return columns;
  }
  std::string name() const { return definition->name.to_string(); }
  bool has_history_since(const Position& since) const {
    return since.changed_rows >= contents.history_start.changed_rows;
  }
  /// Whether it is append-only and has lost no row since, so that its new rows are all that a reader needs.
  bool has_only_grown_since(const Position& since) const {
    return definition->kind.is_append_only() && since.changed_rows >= contents.grows_since;
  }
  bool has_deletes_since(const Position& since) const {
    const auto inserted = static_cast<std::uint64_t>(contents.position.next_row_id - since.next_row_id);
    return contents.position.changed_rows - since.changed_rows > inserted;
  }
};

using ObjectPtr = std::shared_ptr<const Object>;

enum class IndexForm : std::uint8_t { kZSet, kIds };

/// Visits the indexes of an object's rows, and those of its operators, each with its form.
template <class MaybeConstObject, class Visit>
void for_each_index(MaybeConstObject& object, Visit visit) {
  visit(object.contents.dead, IndexForm::kZSet);
  visit(object.contents.origins, IndexForm::kZSet);
  for (auto& index : object.contents.indexes) visit(index.entries, IndexForm::kIds);
  for (auto& index : object.progress.indexes) visit(index, IndexForm::kZSet);
  for (auto& index : object.progress.results) visit(index, IndexForm::kZSet);
}

/// The blobs of an object's pieces and indexes, without those of its changelog.
std::vector<BlobPtr> blobs_of(const Object& object);

}  // namespace deltaic::store
