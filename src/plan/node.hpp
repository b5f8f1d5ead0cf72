// Our own plan: a tree of nodes, each of which becomes one operator.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include <duckdb/function/table_function.hpp>
#include <duckdb/planner/logical_operator.hpp>

#include "plan/expression.hpp"
#include "sql/user_functions.hpp"
#include "store/catalog/object.hpp"

namespace deltaic::plan {

struct Node;
using NodePtr = std::unique_ptr<Node>;

struct SortKey {
  ColumnId column = 0;
  bool descending = false;
  bool nulls_first = false;

  SortKey reversed() const { return {column, !descending, !nulls_first}; }
  bool operator==(const SortKey&) const = default;
};
using Order = std::vector<SortKey>;

/// The rows of a table or view.
struct Scan {
  store::ObjectPtr table;
  /// The table's column behind each of the node's.
  std::vector<std::size_t> sources;
  /// For a continuous table: it takes each row once, and ignores expiry.
  bool is_stream = false;
};

/// One row without columns.
struct Unit {};

struct Filter {
  std::vector<Expr> conditions;
};

/// Adds computed columns. Each row comes out once for each variant, which has an expression for each target.
struct Extend {
  Columns targets;
  std::vector<std::vector<Expr>> variants;
};

/// Repeats each row for the elements of its lists, which are read side by side and padded with NULLs.
struct Unnest {
  Columns lists;
  Columns elements;
  /// The last list only numbers the elements of the others.
  bool is_numbered = false;
};

/// Repeats each row for the rows that a table function makes of it.
struct Lateral {
  duckdb::BoundTableFunction function;
  duckdb::unique_ptr<duckdb::FunctionData> bind_data;
  duckdb::vector<duckdb::ColumnIndex> function_columns;
  Columns arguments;
  Columns results;
  /// The place among `results` of the column that numbers them.
  std::optional<std::size_t> ordinality;
};

struct Union {
  /// For each input, its column behind each of the node's.
  std::vector<Columns> sources;
};

/// Semi, anti and mark joins give the left rows only; a mark is whether the row has a match, and is never
/// NULL. A single join is a left join that fails on a second match.
enum class JoinKind : std::uint8_t { kInner, kLeft, kFull, kSemi, kAnti, kMark, kSingle };

constexpr bool gives_left_only(JoinKind kind) {
  return kind == JoinKind::kSemi || kind == JoinKind::kAnti || kind == JoinKind::kMark;
}

/// Narrows a join to the pairs with `low <= point <= high`. The bounds are on the other side than the point.
struct Band {
  bool point_on_left = false;
  ColumnId point = 0;
  std::optional<ColumnId> low;
  std::optional<ColumnId> high;
  /// Sorting by `low` also sorts by `high`.
  bool bounds_move_together = false;
  /// Those of the bounds that are `is_moving`.
  Columns moving;
};

/// The keys of two inputs. A NULL matches a NULL; where it must not, the planner has removed those rows.
struct JoinKeys {
  Columns left;
  Columns right;
};

struct Join {
  JoinKind kind = JoinKind::kInner;
  /// At first all conditions. Lowering moves the equalities to `keys`, and finds the band.
  std::vector<Expr> conditions;
  ColumnId mark = 0;
  JoinKeys keys;
  std::optional<Band> band;
  /// The input, if any, that each row of the other meets once, as it is then.
  std::optional<std::size_t> look_up;
  /// For each input, the number of an index that other joins' inputs use too. They all have the same rows,
  /// key and columns.
  std::array<std::optional<std::size_t>, 2> shared_index;
};

/// Two columns that a join makes equal.
struct Equality {
  ColumnId left = 0;
  ColumnId right = 0;
  /// As by IS NOT DISTINCT FROM.
  bool matches_null = false;
};

/// Joins all its inputs at once, and keeps no result in between. Each input has a chain of probes, which
/// takes its changes through the others.
struct DeltaJoin {
  struct Input {
    /// Any other kind makes it the right side of such a join, whose left is the inner inputs and the earlier
    /// of these. The `left` of each of its keys is a column of an inner input.
    JoinKind kind = JoinKind::kInner;
    std::vector<Equality> keys;
    std::vector<Expr> conditions;
    ColumnId mark = 0;
    /// Its rows are found through its table's shared indexes. Otherwise the view keeps them.
    bool is_stored = false;
    /// One of its rows can be in several results.
    bool fans_out = false;
  };

  /// A key by which an input is probed.
  struct Access {
    std::size_t input = 0;
    Columns key;
    /// For a stored input: the index, and the part of `key` behind each of its columns.
    store::IndexKey index;
    std::vector<std::size_t> indexed;

    bool operator==(const Access&) const = default;
  };

  struct Probe {
    std::size_t access = 0;
    /// The columns that give the key, and those of them in which a NULL matches nothing.
    Columns from;
    Columns never_null;
    /// What is tested afterwards, and the columns that go on.
    std::vector<Expr> conditions;
    Columns columns;
    /// A guess of the rows that it reads for each row that the chain's input reads.
    double reads = 0;
  };

  struct Chain {
    /// Some columns of an inner input. Any other starts with its distinct keys, which have these columns.
    Columns start;
    std::vector<Probe> probes;
  };

  /// One for each of the node's.
  std::vector<Input> inputs;
  /// Among the inner inputs, all of which they connect.
  std::vector<Equality> equalities;
  std::vector<Expr> conditions;

  // The rest comes last of all planning.
  std::vector<Access> accesses;
  std::vector<Chain> chains;
  /// A guess of its result's size.
  double rows = 0;
};

/// `left > right`, or `>=` unless `strict`; the other way round if `descending`.
struct Inequality {
  ColumnId left = 0;
  ColumnId right = 0;
  bool strict = false;
  bool descending = false;
};

/// A semi, anti or mark join on one inequality, whose right input has at most one row for each key.
struct Threshold {
  JoinKind kind = JoinKind::kSemi;
  JoinKeys keys;
  Inequality inequality;
  ColumnId mark = 0;
};

/// Joins each left row to the nearest right row that meets the inequality. Inner or left.
struct AsofJoin {
  JoinKind kind = JoinKind::kInner;
  JoinKeys keys;
  Inequality inequality;
  /// As for a `Join`.
  std::optional<std::size_t> look_up;
  /// Of the right rows with one time, the last in this order is taken.
  Order ties;
};

/// One row for each value of the keys, whose types have no equal values that differ.
struct Distinct {
  Columns keys;
};

/// The aggregates that are a function of a few sums.
enum class Linear : std::uint8_t {
  kCount,
  kSum,
  kAverage,
  kBoolAnd,
  kBoolOr,
  kBitAnd,
  kBitOr,
  kBitXor,
  kVarSamp,
  kVarPop,
  kStddevSamp,
  kStddevPop,
  kSem,
  kCovarSamp,
  kCovarPop,
  kCorr,
  kRegrAvgX,
  kRegrAvgY,
  kRegrSxx,
  kRegrSyy,
  kRegrSxy,
  kRegrSlope,
  kRegrIntercept,
  kRegrR2,
};

enum class Method : std::uint8_t {
  /// From sums over the rows in which no argument is NULL.
  kLinear,
  /// The argument in the first row by `order`; ties go to the least argument.
  kExtreme,
  /// DuckDB's function, fed the whole group by `order`.
  kHolistic,
  // The rest occur only in a `RunningWindow`.
  kRowNumber,
  kRank,
  kDenseRank,
  /// The argument in the first or last row so far.
  kFirst,
  kLast,
  /// One of `sql/folds.hpp`.
  kFold,
};

/// One aggregate or running function.
struct Call {
  std::string name;
  Method method = Method::kLinear;
  Linear linear = Linear::kCount;
  Columns arguments;
  /// Only rows in which this is true count.
  std::optional<ColumnId> filter;
  Order order;
  /// For `kHolistic`: a `BoundAggregateExpression`, of which only the function and its bind data matter.
  Expr function;
  /// In a `RunningWindow`: the frame also takes in the later rows that tie with the current one.
  bool takes_peers = false;
  /// For `kFold`: the name of the user's callback, if it is one.
  std::optional<std::string> callback;
  ColumnId result = 0;
};

void for_each_column(Call& call, const std::function<void(ColumnId&)>& visit);
Columns columns_read(const Call& call);
Columns columns_of(const Order& order);
Order followed_by(Order first, const Order& second);

/// The keys' types have no equal values that differ, unless the key is not among the node's columns.
struct Aggregate {
  Columns keys;
  std::vector<Call> calls;
  /// Gives one row even when the input is empty.
  bool global = false;
  /// Across shards, one of these sums each shard's rows, and gives this column in place of the linear calls'
  /// results. Another adds those up; it has the columns that the first one read.
  std::optional<ColumnId> sums;
  std::optional<Columns> summed_columns;

  bool gives_sums() const { return sums && !summed_columns; }
};

/// For each value of `partition`, the rows from `offset` to `offset + limit`.
struct TopN {
  Columns partition;
  Order order;
  std::uint64_t limit = 0;
  std::uint64_t offset = 0;
  /// Also the rows that tie with the last of those. There is then no offset.
  bool with_ties = false;
};

/// Window functions whose value follows from the rows so far.
struct RunningWindow {
  Columns partition;
  Order order;
  std::vector<Call> calls;
  /// The order among the rows that tie in `order`. They remain peers.
  Order ties;
  /// Both orders are the reverse of the query's, so rows that still tie are met from the greatest down.
  bool is_reversed = false;
  /// As in `row_labels.hpp`.
  bool only_labels = false;
};

/// How far a window function looks in one direction.
struct Reach {
  enum class Unit : std::uint8_t { kRows, kGroups, kRange, kUnbounded };
  Unit unit = Unit::kRows;
  std::uint64_t count = 0;
  /// For `kRange`: the column that holds each row's bound, which moves with the one sort key.
  ColumnId bound = 0;

  bool operator==(const Reach&) const = default;
};

/// Any other window functions.
struct FrameWindow {
  Columns partition;
  Order order;
  Reach behind;
  Reach ahead;
  /// `BoundWindowExpression`s, without their partitions.
  std::vector<Expr> functions;
  Columns results;
  /// As in a `RunningWindow`.
  Order ties;
};

/// A subplan with several readers.
struct SharedPlan {
  NodePtr root;
  std::size_t number = 0;
  std::size_t readers = 0;
};

struct Shared {
  std::shared_ptr<SharedPlan> plan;
  /// The subplan's column behind each of the node's.
  Columns sources;
};

/// A part that DuckDB computes again from whole inputs.
struct Recompute {
  duckdb::unique_ptr<duckdb::LogicalOperator> part;
  /// In place of `part`, where that would not hold for another time: the whole query.
  std::string query;
  /// For each of the node's inputs: the `LogicalColumnDataGet` that stands for it, and the columns it wants.
  std::vector<duckdb::TableIndex> placeholders;
  std::vector<Columns> placeholder_columns;
  /// All of the part's columns.
  Columns results;
  /// The tables that the part scans by itself.
  std::vector<store::ObjectId> tables;
  /// Its answer can change although no input has.
  bool is_volatile = false;
  /// Why, as a phrase for users. Empty for a constant, which is computed once.
  std::string reason;
};

/// One way by which a stream's rows reach a time column.
struct FrontierPath {
  store::ObjectId input = 0;
  /// Of an event time, as column zero: the earliest value that a row at that time or later can reach. It
  /// never gives less for more.
  std::shared_ptr<const duckdb::Expression> earliest;
};

/// Says from the watermarks below which value a column's rows are final: the least over all paths.
using Frontier = std::vector<FrontierPath>;

/// Gives each row once it is final.
struct Gate {
  ColumnId time = 0;
  Frontier frontier;
};

/// One row: a table's watermark less a span.
struct RangeStart {
  store::ObjectId table = 0;
  store::Time span = 0;
};

/// One row, with a value that follows from the time of the refresh.
struct Clock {
  /// Of that time, as column zero.
  Expr value;
  /// The value stays while all of these do. Each rises, falls or counts round with the time.
  std::vector<Expr> hands;
  /// The value itself only rises or only falls, but for the changes of a zone's clocks.
  bool is_monotone = false;
  /// A `Threshold` reads it, and so knows when a change will matter.
  bool is_compared = false;
  /// If each change of the value changes every row that it is joined to: that, as a phrase for users.
  std::string reason;
};

/// Adds the outcome of a comparison of the row with the clock, which changes once for each row.
struct Crossing {
  /// Stands for the time in the expressions.
  static constexpr ColumnId kTime = UINT32_MAX;

  Expr test;
  /// The test as a number, with 2 for NULL. It is NULL where the test fails, or may change at any time.
  Expr outcome;
  /// From one side of the test to the other. It only speeds up the search.
  Expr distance;
  /// At a time when the test changes: for how long before and after that the calendar may change it again.
  Expr slack;
  /// As in a `Clock`.
  std::vector<Expr> hands;
  ColumnId result = 0;
  /// For each row's slack and time in the index.
  Columns place;
};

/// Stands in for a bound that moves with the clock, as in `a.ts > now() - b.ttl`. To each row of its first
/// input it adds the nearest value of its second that passes the test, or NULL. A join can compare with that
/// instead, which changes only when the bound passes a value.
struct Nearest {
  /// `value` against `bound`, which reads `Crossing::kTime` and the first input.
  Crossing crossing;
  ColumnId value = 0;
  Expr bound;
  /// Whether the values above the bound pass, and not those below; and whether one that equals it fails.
  bool is_above = false;
  bool strict = false;
  ColumnId result = 0;
};

/// A recursive CTE. Its first input gives level zero, and its second each further level from the one before.
/// Every row in between carries the number of its level, and meets only rows with the same.
struct Recursion {
  std::string name;
  std::size_t number = 0;
  /// Under `UNION`: a row belongs only to the first level that gives it.
  bool is_distinct = false;
  /// Its own, and last that of the level, which the node has too where the order of its rows shows.
  Columns columns;
  /// For each input, its column behind each of those.
  std::array<Columns, 2> sources;

  struct Steering {
    /// The places of the columns that alone decide whether a row gives any, and what those have there.
    std::vector<std::size_t> columns;
    /// Under `UNION`: the place of one that counts the levels, which makes each row new unless it is NULL.
    std::optional<std::size_t> counter;
  };
  std::optional<Steering> steering;
};

/// What the second input of the `Recursion` of this number reads of it.
struct Level {
  std::size_t number = 0;
  /// As in that.
  Columns columns;
  /// A guess. Zero if its tables are empty.
  double rows = 0;
};

/// Adds the bounds of each row's session: the rows of its partition that no gap in time parts from it.
struct Sessions {
  Columns partition;
  ColumnId time = 0;
  store::Time gap = 0;
  ColumnId start = 0;
  ColumnId end = 0;
  /// For a continuous table, of `end`. A session is then given only once that is final.
  std::optional<Frontier> frontier;
  /// How long before `time` the stream rows behind a row can be.
  store::Time lookback = 0;
};

/// Adds what one of the user's functions gives.
struct UserCall {
  sql::UserFunctionPtr function;
  Columns arguments;
  ColumnId result = 0;
};

/// Where a plan is cut: the rows of its input go to other members of a store with shards.
struct Exchange {
  enum class Way : std::uint8_t {
    kByKey,
    kToAllShards,
    kToHead,
    /// Every shard has all the rows, and keeps those whose key is its own.
    kOwnShare,
  };
  Way way = Way::kByKey;
  Columns key;
  bool is_from_head = false;
  /// A phrase for users.
  std::string reason;
  /// Equal rows are netted before they go.
  bool nets = false;
  /// Its input is each shard's own result of what the node above does.
  bool is_reduced = false;
  std::size_t number = 0;
  /// The round in which it sends, which is after those of all below it.
  std::size_t round = 0;
};

using Operation =
    std::variant<Scan, Unit, Filter, Extend, Unnest, Lateral, Union, Join, Threshold, AsofJoin, Distinct,
                 Aggregate, TopN, RunningWindow, FrameWindow, Shared, Recompute, Gate, RangeStart, DeltaJoin,
                 Clock, Recursion, Level, Sessions, UserCall, Crossing, Nearest, Exchange>;

struct Node {
  Operation operation;
  std::vector<NodePtr> inputs;
  /// What it gives, without repeats: some of its inputs' columns, and some of its own.
  Columns columns;
  /// For a continuous table: for each column that follows event time, how long after its value the stream
  /// rows behind a row can be.
  std::map<ColumnId, store::Time> lookaheads;

  template <class T>
  T* as() {
    return std::get_if<T>(&operation);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&operation);
  }
};

struct ColumnInfo {
  std::string name;
  duckdb::LogicalType type;
  /// The table and column that its values come from, if they are not computed.
  store::ObjectPtr table;
  std::size_t table_column = 0;
  /// It comes from a `Nearest`, and only one comparison of one join reads it.
  bool is_moving = false;
};

/// What the analysis of time has found for a continuous table.
struct Continuity {
  std::set<store::ObjectId> streams;
  /// Those on the right of an ASOF join or under sessions, of which a row any time back can be needed.
  std::set<store::ObjectId> versioned_streams;
  /// Set if one node of sessions is all that needs such rows.
  std::optional<store::Time> sole_session_gap;
  /// Which output follows event time. A query that goes row by row need have none.
  std::optional<std::size_t> time_output;
  /// How long before and after that time the stream rows behind a row can be. Either can be negative.
  store::Time lookback = 0;
  store::Time lookahead = 0;
  /// Of that output, and of each `Gate`.
  Frontier frontier;
  std::vector<Frontier> gates;
  /// Whether rows wait until they are final, and whether any depends on more than one stream row.
  bool holds_rows = false;
  bool keeps_state = false;
  /// A session can be of any length, so `lookback` holds only for the state above and below it.
  bool has_sessions = false;
};

/// How a plan runs on the members of a store with shards.
struct Cut {
  std::size_t exchanges = 0;
  /// After these the root has all its input.
  std::size_t rounds = 0;
  bool ends_on_shards = false;
  /// If so: the places among the outputs of the columns whose hash says which shard has a row, if any do.
  std::vector<std::size_t> key;

  bool operator==(const Cut&) const = default;
};

struct Plan {
  /// By `ColumnId`.
  std::vector<ColumnInfo> columns;
  /// Each reads only earlier ones.
  std::vector<std::shared_ptr<SharedPlan>> shared;
  NodePtr root;
  /// The query's columns, among the root's.
  Columns outputs;
  std::optional<Continuity> continuity;
  /// Its tables keep their rows, so an operator need not keep what it can read from them again.
  bool can_read_again = false;
  /// One of these is set if it reads a split object. The second says why the head runs all of it.
  std::optional<Cut> cut;
  std::string why_uncut;

  const duckdb::LogicalType& type(ColumnId column) const { return columns[column].type; }
  Types types(const Columns& of) const;
  /// Calls `visit` with the owner of every node, inputs first.
  void for_each_node(const std::function<void(NodePtr&)>& visit);
  void for_each_node(const std::function<void(const Node&)>& visit) const;
};

/// Lets `std::visit` take a list of lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// The nodes from `top` to the first that does not just compute columns.
std::vector<Node*> path_under_computed_columns(Node& top);

}  // namespace deltaic::plan
