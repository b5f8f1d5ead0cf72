#include "frames/chains/pairing.hpp"

#include "deltaic/text.hpp"

namespace deltaic::frames::chains {
namespace {

constexpr const char* kLeftKey = "_deltaic_left";
constexpr const char* kRightKey = "_deltaic_right";
constexpr const char* kStatus = "_deltaic_status";

/// SQL for each side of a match.
Match resolve(const std::string& method, const Relation& left, const Relation& right, const Match& on) {
  const Texts& right_fields = on.right.empty() ? on.left : on.right;
  if (on.left.empty() || on.left.size() != right_fields.size())
    throw QueryError(method + " needs fields to match, and as many on the right as on the left");
  return {left.expressions(on.left), right.expressions(right_fields)};
}

Match or_shared_columns(const Relation& left, const Relation& right, Match on) {
  if (!on.left.empty() || !on.right.empty()) return on;
  for (const store::Column& column : left.columns) {
    if (right.has(column.name)) on.left.push_back(column.name);
  }
  return on;
}

/// Whether a row in the scope of the query around it has a match in `other`.
std::string has_match(const Texts& own, const Relation& other, const Texts& others) {
  return "EXISTS (FROM (SELECT " + joined(numbered(kRightKey, others)) + other.from() + ") WHERE " +
         same_values(own, numbered_names(kRightKey, others.size())) + ")";
}

/// The rows of `older` that are gone, in the columns of `newer`.
Frame deleted_rows(const Relation& newer, const Relation& older, const Match& fields, const Match& on) {
  std::vector<ScopeColumn> columns;
  for (const store::Column& column : newer.columns) {
    const std::size_t key = std::ranges::find(fields.left, column.name) - fields.left.begin();
    const std::string own = older.has(column.name) ? sql_identifier(column.name) : "NULL";
    columns.push_back(computed(column.name, key < on.right.size() ? on.right[key] : own));
  }
  columns.push_back(computed(kRecord, kRecord));
  columns.push_back(computed(kStatus, "'D'"));
  Frame frame = older.frame();
  frame.filter("NOT " + has_match(on.right, newer, on.left));
  frame.select(std::move(columns));
  return frame;
}

}  // namespace

Relation merge(database::Connection& connection, const Relation& left, const Relation& right, const Match& on,
               JoinKind how) {
  if (how == JoinKind::kSemi || how == JoinKind::kAnti)
    throw QueryError("merge is an inner, left, right or full join; see also subtract");
  const Match keys = resolve("merge", left, right, on);
  duckdb::case_insensitive_set_t compared = left.compared;
  Texts names;
  for (const store::Column& column : left.columns) names.push_back(column.name);
  Frame frame = left.frame();
  std::vector<ScopeColumn> right_columns{computed(kRightKey, kRecord)};
  std::vector<JoinKey> pairs;
  Texts shared;
  for (std::size_t i = 0; i < keys.left.size(); ++i) {
    // A column that is the key on both sides comes out once.
    const auto column = std::ranges::find_if(names, [&](const std::string& name) {
      return keys.left[i] == keys.right[i] &&
             duckdb::StringUtil::CIEquals(keys.left[i], sql_identifier(name));
    });
    const std::string key = column != names.end() ? *column : kLeftKey + std::to_string(i);
    if (std::ranges::count(shared, key) > 0) continue;
    if (column == names.end()) frame.mutate({computed(key, keys.left[i])});
    right_columns.push_back(computed(key, keys.right[i]));
    pairs.emplace_back(key, key);
    shared.push_back(key);
    if (how == JoinKind::kRight || how == JoinKind::kFull) compared.erase(key);
  }
  for (const store::Column& column : right.columns) {
    const auto is_it = [&](const std::string& key) { return duckdb::StringUtil::CIEquals(key, column.name); };
    if (std::ranges::any_of(shared, is_it)) continue;
    std::string name = column.name;
    while (left.has(name) || (name != column.name && right.has(name))) name.insert(0, "right_");
    right_columns.push_back(computed(names.emplace_back(name), sql_identifier(column.name)));
  }
  Frame other = right.frame();
  other.select(std::move(right_columns));
  other.nest();
  frame.nest();
  frame.join(std::move(other), pairs, how);
  std::vector<ScopeColumn> columns;
  for (const std::string& name : names)
    columns.push_back({.name = name, .value = frame.scope().resolve(name)});
  columns.push_back(
      {.name = kRecord, .value = frame.scope().resolve(parse_expression(digest_of({kRecord, kRightKey})))});
  Relation result = Relation::of(connection, frame.selecting(select_list(columns)), {&left, &right});
  result.compared = std::move(compared);
  return result;
}

Relation union_all(database::Connection& connection, const Relation& left, const Relation& right) {
  if (left.columns.size() != right.columns.size() ||
      or_shared_columns(left, right, {}).left.size() != left.columns.size()) {
    throw QueryError("union needs the same columns on both sides, not " + joined(left.all_columns()) +
                     " and " + joined(right.all_columns()));
  }
  const Relation aligned{right.query, left.columns};
  return Relation::of(connection, left.frame().with_rows_of(aligned.frame()), {&left, &right});
}

Relation subtract(database::Connection& connection, const Relation& left, const Relation& right,
                  const Match& on) {
  const Match keys = resolve("subtract", left, right, or_shared_columns(left, right, on));
  Frame frame = left.frame();
  frame.filter("NOT " + has_match(keys.left, right, keys.right));
  Relation result = Relation::of(connection, frame.to_sql(), {&left, &right});
  result.compared = left.compared;
  return result;
}

Relation diff(database::Connection& connection, const Relation& newer, const Relation& older,
              const DiffOptions& options) {
  const Match on = resolve("diff", newer, older, options.on);
  Match all = on;
  if (const Match fields = or_shared_columns(newer, older, options.compare);
      !fields.left.empty() || !fields.right.empty()) {
    const Match compare = resolve("diff", newer, older, fields);
    all.left.insert(all.left.end(), compare.left.begin(), compare.left.end());
    all.right.insert(all.right.end(), compare.right.begin(), compare.right.end());
  }
  Texts wanted;
  for (const auto& [is_wanted, status] :
       {std::pair(options.added, "'A'"), std::pair(options.deleted, "'D'"),
        std::pair(options.modified, "'M'"), std::pair(options.same, "'S'")}) {
    if (is_wanted) wanted.emplace_back(status);
  }
  if (wanted.empty()) throw QueryError("diff needs one of added, deleted, modified and same");

  Frame present = newer.frame();
  present.mutate({computed(kStatus, "CASE WHEN " + has_match(all.left, older, all.right) + " THEN 'S' WHEN " +
                                        has_match(on.left, older, on.right) + " THEN 'M' ELSE 'A' END")});
  Frame frame = Relation{options.deleted ? present.with_rows_of(deleted_rows(newer, older, options.on, on))
                                         : present.to_sql(),
                         newer.columns}
                    .frame();
  frame.filter(kStatus + (" IN (" + joined(wanted) + ")"));
  if (!options.status_column.empty()) {
    check_column_name(options.status_column);
    frame.mutate({computed(options.status_column, kStatus)});
  }
  Relation result = Relation::of(connection, frame.to_sql(), {&newer, &older});
  result.compared.erase(options.status_column);
  return result;
}

}  // namespace deltaic::frames::chains
