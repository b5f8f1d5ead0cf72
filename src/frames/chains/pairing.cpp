#include "frames/chains/pairing.hpp"

#include "deltaic/text.hpp"

namespace deltaic::frames::chains {
namespace {

constexpr const char* kLeftKey = "_deltaic_left";
constexpr const char* kRightKey = "_deltaic_right";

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

std::string join_sql(JoinKind how) {
  switch (how) {
    case JoinKind::kInner:
      return " JOIN ";
    case JoinKind::kLeft:
      return " LEFT JOIN ";
    case JoinKind::kRight:
      return " RIGHT JOIN ";
    case JoinKind::kFull:
      return " FULL JOIN ";
    default:
      throw QueryError("merge is an inner, left, right or full join; see also subtract");
  }
}

/// The rows of `older` that are gone, in the columns of `newer`.
std::string deleted_rows(const Relation& newer, const Relation& older, const Match& fields, const Match& on) {
  Texts items;
  for (const store::Column& column : newer.columns) {
    const std::size_t key = std::ranges::find(fields.left, column.name) - fields.left.begin();
    const std::string name = sql_identifier(column.name);
    const std::string value = key < on.right.size() ? on.right[key] : older.has(column.name) ? name : "NULL";
    items.push_back("(" + value + ") AS " + name);
  }
  return "SELECT " + joined(items) + ", " + kRecord + ", 'D'" + older.from() + " WHERE NOT " +
         has_match(on.right, newer, on.left);
}

}  // namespace

Relation merge(database::Connection& connection, const Relation& left, const Relation& right, const Match& on, JoinKind how) {
  const Match keys = resolve("merge", left, right, on);
  const auto is_shared_key = [&](const std::string& column) {
    for (std::size_t i = 0; i < keys.left.size(); ++i) {
      if (keys.left[i] == keys.right[i] && duckdb::StringUtil::CIEquals(keys.left[i], column)) return true;
    }
    return false;
  };
  Texts items;
  duckdb::case_insensitive_set_t compared = left.compared;
  for (const store::Column& column : left.columns) {
    const std::string name = sql_identifier(column.name);
    const bool takes_either = is_shared_key(name) && (how == JoinKind::kRight || how == JoinKind::kFull);
    items.push_back((takes_either ? "coalesce(l." + name + ", r." + name + ")" : "l." + name) + " AS " +
                    name);
    if (takes_either) compared.erase(column.name);
  }
  for (const store::Column& column : right.columns) {
    if (is_shared_key(sql_identifier(column.name))) continue;
    std::string name = column.name;
    while (left.has(name) || (name != column.name && right.has(name))) name.insert(0, "right_");
    items.push_back("r." + sql_identifier(column.name) + " AS " + sql_identifier(name));
  }
  const std::string record = kRecord;
  items.push_back(digest_of({"l." + record, "r." + record}) + " AS " + record);
  Texts conditions = numbered_names(kLeftKey, keys.left.size());
  for (std::size_t i = 0; i < conditions.size(); ++i)
    conditions[i] += " = " + (kRightKey + std::to_string(i));

  Relation result = Relation::of(connection,
                                 "SELECT " + joined(items) + " FROM (SELECT *, " +
                                     joined(numbered(kLeftKey, keys.left)) + left.from() + ") l" +
                                     join_sql(how) + "(SELECT *, " + joined(numbered(kRightKey, keys.right)) +
                                     right.from() + ") r ON " + joined(conditions, " AND "),
                                 {&left, &right});
  result.compared = std::move(compared);
  return result;
}

Relation union_all(database::Connection& connection, const Relation& left, const Relation& right) {
  if (left.columns.size() != right.columns.size() ||
      or_shared_columns(left, right, {}).left.size() != left.columns.size()) {
    throw QueryError("union needs the same columns on both sides, not " + joined(left.all_columns()) +
                     " and " + joined(right.all_columns()));
  }
  const std::string list = "SELECT " + joined(left.all_columns()) + ", " + kRecord;
  return Relation::of(connection, list + left.from() + " UNION ALL " + list + right.from(), {&left, &right});
}

Relation subtract(database::Connection& connection, const Relation& left, const Relation& right, const Match& on) {
  const Match keys = resolve("subtract", left, right, or_shared_columns(left, right, on));
  Relation result = Relation::of(
      connection, "SELECT *" + left.from() + " WHERE NOT " + has_match(keys.left, right, keys.right),
      {&left, &right});
  result.compared = left.compared;
  return result;
}

Relation diff(database::Connection& connection, const Relation& newer, const Relation& older, const DiffOptions& options) {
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

  std::string rows = "SELECT " + joined(newer.all_columns()) + ", " + kRecord + ", CASE WHEN " +
                     has_match(all.left, older, all.right) + " THEN 'S' WHEN " +
                     has_match(on.left, older, on.right) + " THEN 'M' ELSE 'A' END AS _deltaic_status" +
                     newer.from();
  if (options.deleted) rows += " UNION ALL " + deleted_rows(newer, older, options.on, on);
  const Texts items = options.status_column.empty()
                          ? newer.all_columns()
                          : with_column(newer, options.status_column, "_deltaic_status");
  Relation result = Relation::of(connection,
                                 "SELECT " + joined(items) + ", " + kRecord + " FROM (" + rows +
                                     ") WHERE _deltaic_status IN (" + joined(wanted) + ")",
                                 {&newer, &older});
  result.compared.erase(options.status_column);
  return result;
}

}  // namespace deltaic::frames::chains
