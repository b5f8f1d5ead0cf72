// The kinds of object, each with the options that it has.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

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

/// The time by the system's clock.
Time wall_clock();

/// The coarser sorts that statements and names go by: a source is a table, and an insert-only view or a
/// continuous table is a materialized view. These numbers are stored.
enum class Category : std::uint8_t {
  kTable,
  kMaterializedView,
  kSqlView,
  kMacro,
  kType,
  kSchema,
  kNote,
  kSink,
  kSequence,
  kRun
};

/// As `deltaic_objects()` and errors show it.
const char* to_string(Category category);
inline bool has_rows(Category kind) { return kind <= Category::kMaterializedView; }
/// Tables and both kinds of view cannot have the same name.
inline bool share_names(Category a, Category b) { return a == b || std::max(a, b) <= Category::kSqlView; }

/// What becomes of a row that would change the past of an insert-only view. These numbers are stored.
enum class OnConflict : std::uint8_t { kFail, kReject, kIgnore };

/// What the rows of a test lead to. These numbers are stored.
enum class Severity : std::uint8_t { kNone, kWarn, kError };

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

/// How event time passes in an object.
struct Timing {
  /// The time column, or empty.
  std::string event_time;
  Time lateness = 0;
  /// Zero means never.
  Time expire_after = 0;
  /// A row further ahead of the wall clock does not move the watermark. `kEndOfTime` ignores the clock.
  Time max_ahead = kOneDay;
  /// Once all input is read, the watermark also follows the wall clock.
  bool follows_clock = false;

  bool operator==(const Timing&) const = default;
};

/// Bounds on an object's changelog.
struct History {
  std::optional<std::uint64_t> versions;
  std::optional<std::uint64_t> microseconds;

  bool operator==(const History&) const = default;
};

/// When and how a view is refreshed.
struct Refreshing {
  /// What 0.1.0 stored for no choice. It still serves until a view knows its costs.
  static constexpr double kUsualP = 0.3;

  /// Rebuild when more than this share of an input changed; 1 means never. Without one, costs decide.
  std::optional<double> p;
  /// In place of `p`, for these inputs.
  std::map<ObjectId, double> input_p;
  bool ivm = true;
  bool on_commit = false;
  /// If not zero, only the rows within this span of their watermarks count.
  Time range = 0;
  /// If not zero, a follower leaves it alone for this long after a refresh.
  Time every = 0;

  bool operator==(const Refreshing&) const = default;
};

struct Table {
  bool append_only = false;
  Timing timing;
  History history;

  bool operator==(const Table&) const = default;
};

/// A table that only its connector writes.
struct Source {
  Connector connector;
  bool append_only = true;
  /// If false, it drops its rows once every reader has them.
  bool keeps_rows = true;
  Timing timing;
  History history;

  bool operator==(const Source&) const = default;
};

/// A materialized view, which equals its query.
struct View {
  Refreshing refreshing;
  History history;
  /// With one, it is a test, and each of its rows is a violation.
  Severity severity = Severity::kNone;

  bool operator==(const View&) const = default;
};

/// A view that never takes a row back.
struct InsertOnlyView {
  Refreshing refreshing{.p = 1};
  OnConflict on_conflict = OnConflict::kFail;
  /// If set, each new row of this input meets the other inputs as they are then, once.
  ObjectId enriched_input = 0;
  History history;

  bool operator==(const InsertOnlyView&) const = default;
};

/// A view whose rows are appended when they are final. Its time column comes from its query.
struct ContinuousTable {
  bool skips_failing_rows = false;
  bool keeps_rows = true;
  Timing timing;
  History history;

  bool operator==(const ContinuousTable&) const = default;
};

/// A reader without rows.
struct Sink {
  Connector connector;

  bool operator==(const Sink&) const = default;
};

/// Gives out numbers. How far it has got is kept apart from all transactions (see counters.hpp).
struct Sequence {
  static constexpr Category kCategory = Category::kSequence;

  std::int64_t start = 1;
  std::int64_t increment = 1;
  std::int64_t least = 1;
  std::int64_t greatest = INT64_MAX;
  bool cycles = false;
  /// Chosen at random, since the id of an object that was rolled back is given again.
  std::uint64_t counter = 0;

  bool operator==(const Sequence&) const = default;
};

/// An object that is only its name and its text.
template <Category kOwn>
struct Text {
  static constexpr Category kCategory = kOwn;

  bool operator==(const Text&) const = default;
};
using SqlView = Text<Category::kSqlView>;
using Macro = Text<Category::kMacro>;
using UserType = Text<Category::kType>;
using Schema = Text<Category::kSchema>;
using Note = Text<Category::kNote>;
/// Stands for a project while its last run has failed, and holds the error. Like a note, it makes no version.
using FailedRun = Text<Category::kRun>;

class Kind : public std::variant<Table, Source, View, InsertOnlyView, ContinuousTable, Sink, SqlView, Macro,
                                 UserType, Schema, Note, Sequence, FailedRun> {
 public:
  using variant::variant;

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(*this);
  }
  /// Null for another kind.
  template <class T>
  const T* as() const {
    return std::get_if<T>(this);
  }
  template <class T>
  T* as() {
    return std::get_if<T>(this);
  }

  Category category() const;
  /// As users know it.
  const char* name() const;

  /// No row leaves it but by expiry. A reader of this sort is never rebuilt, so its inputs keep the changes
  /// that it has not read.
  bool is_append_only() const;
  bool keeps_rows() const;
  /// Zero if there is none.
  ObjectId enriched_input() const;
  Severity severity() const;
  bool is_test() const { return severity() != Severity::kNone; }

  /// A kind without such a part answers with the defaults.
  const Timing& timing() const;
  const History& history() const;
  const Refreshing& refreshing() const;
  /// Null for a kind without one.
  const Connector* connector() const;
  Connector* connector();
  Timing* own_timing();
  History* own_history();
  Refreshing* own_refreshing();
};

}  // namespace deltaic::store
