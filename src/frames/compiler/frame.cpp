#include "frames/compiler/frame.hpp"

#include <array>

#include <duckdb/parser/expression/operator_expression.hpp>

#include "deltaic/text.hpp"

namespace deltaic::frames {
namespace {

using Presence = ScopeColumn::Presence;

constexpr std::array kJoinWords = {"JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN", "SEMI JOIN", "ANTI JOIN"};
/// Substitution can double an expression with each `mutate`. Past this length it is computed once instead.
constexpr std::size_t kLongestSubstitution = 2000;

std::string relation_name(std::size_t number) { return "s" + std::to_string(number); }

ParsedExpression column_of(std::size_t relation, const duckdb::Identifier& name) {
  return duckdb::make_uniq<duckdb::ColumnRefExpression>(name, duckdb::Identifier(relation_name(relation)));
}

void refuse_shared_aliases(const Scope& left, const Scope& right) {
  for (const auto& column : right.columns) {
    for (const auto& alias : column.aliases) {
      if (std::ranges::any_of(left.columns, [&](const auto& other) { return other.has_alias(alias); })) {
        throw QueryError("both sides have the alias " + alias + "; give one another .alias()");
      }
    }
  }
}

}  // namespace

std::string select_list(const std::vector<ScopeColumn>& columns) {
  std::string list;
  for (const auto& column : columns) {
    list.append(list.empty() ? "" : ", ")
        .append(column.value->ToString())
        .append(" AS ")
        .append(sql_identifier(column.name));
  }
  return list;
}

Frame::Frame(std::string relation, const std::vector<std::string>& columns)
    : first_relation_(std::move(relation)) {
  for (const auto& name : columns) {
    scope_.columns.push_back({.name = name, .value = column_of(0, duckdb::Identifier(name)), .source = 0});
  }
}

std::string Frame::clauses() const {
  auto text = "FROM " + first_relation_ + " AS s0" + joins_;
  for (const auto& filter : filters_)
    text.append(&filter == filters_.data() ? " WHERE (" : " AND (").append(filter).append(")");
  return text;
}

std::string Frame::to_sql() const { return selecting(select_list(scope_.output())); }

std::string Frame::aggregating(std::vector<ScopeColumn> groups,
                               const std::vector<ScopeColumn>& metrics) const {
  std::string group_by;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    groups[i].presence = Presence::kOutput;
    group_by.append(i == 0 ? " GROUP BY " : ", ").append(std::to_string(i + 1));
  }
  Scope output{std::move(groups)};
  std::ranges::copy(metrics, std::back_inserter(output.columns));
  return selecting(select_list(output.output())) + group_by;
}

std::optional<std::string> Frame::first_source_column(const ScopeColumn& column) const {
  if (is_nested_ || column.value->GetExpressionClass() != duckdb::ExpressionClass::COLUMN_REF) return {};
  const auto& parts = column.value->Cast<duckdb::ColumnRefExpression>().ColumnNames();
  return parts.front() == relation_name(0) ? std::optional(parts.back().GetIdentifierName()) : std::nullopt;
}

void Frame::alias(const std::string& name) {
  for (auto& column : scope_.columns) {
    std::erase_if(column.aliases, [&](const auto& old) { return duckdb::StringUtil::CIEquals(old, name); });
    if (column.is_output()) column.aliases.push_back(name);
  }
}

void Frame::join(Frame other, const std::vector<JoinKey>& on, JoinKind how) {
  if (on.empty()) throw QueryError("a join needs at least one key");
  forget_dropped();
  other.forget_dropped();
  refuse_shared_aliases(scope_, other.scope_);
  // Rows that the join pads with NULLs must not meet this side's filters and expressions afterwards.
  if (!is_plain() && (how == JoinKind::kRight || how == JoinKind::kFull)) nest();
  if (!other.is_plain() || other.relations_ > 1) other.nest();
  other.read_from(relations_);

  std::string condition;
  std::vector<std::pair<std::size_t, std::size_t>> keys;
  for (const auto& key : on) {
    const auto [left, right] = keys.emplace_back(scope_.find(key.left), other.scope_.find(key.right));
    condition.append(condition.empty() ? "" : " AND ").append(scope_.columns[left].value->ToString());
    condition.append(" = ").append(other.scope_.columns[right].value->ToString());
  }
  joins_.append(" ")
      .append(kJoinWords.at(static_cast<std::size_t>(how)))
      .append(" ")
      .append(other.first_relation_);
  joins_.append(" AS ").append(relation_name(relations_++)).append(" ON ").append(condition);

  const auto first_source = std::exchange(sources_, sources_ + other.sources_);
  if (how == JoinKind::kSemi || how == JoinKind::kAnti) return;
  const auto first_column = scope_.columns.size();
  for (auto& column : other.scope_.columns) {
    if (column.source) *column.source += first_source;
    scope_.columns.push_back(std::move(column));
  }
  for (const auto& [left, right] : keys) merge_key(left, first_column + right, how);
}

/// As with SQL's `USING`: the merged key takes the left one's place, and is NULL only if both are.
void Frame::merge_key(std::size_t left, std::size_t right, JoinKind how) {
  auto& columns = scope_.columns;
  if (!columns[left].is_named(columns[right].name) || !columns[right].is_output()) return;
  if (!columns[left].is_output()) {
    // It was merged before, so the output's column of that name stands for it.
    const auto merged = std::ranges::find_if(columns, [&](const auto& column) {
      return column.is_output() && !column.source && column.is_named(columns[left].name);
    });
    if (merged == columns.end()) return;
    left = merged - columns.begin();
  }
  columns[right].presence = Presence::kShadowed;
  if (how != JoinKind::kRight && how != JoinKind::kFull) return;

  ScopeColumn merged{.name = columns[left].name, .value = columns[right].value};
  if (how == JoinKind::kFull) {
    merged.value = std::make_shared<duckdb::OperatorExpression>(
        duckdb::ExpressionType::OPERATOR_COALESCE, columns[left].value->Copy(), columns[right].value->Copy());
  }
  std::swap(merged, columns[left]);
  merged.presence = Presence::kShadowed;
  columns.push_back(std::move(merged));
}

void Frame::filter(std::string predicate) { filters_.push_back(std::move(predicate)); }

void Frame::mutate(std::vector<ScopeColumn> columns) {
  bool is_long = false;
  for (auto& column : columns) {
    is_long = is_long || column.value->ToString().size() > kLongestSubstitution;
    auto place = scope_.columns.end();
    for (auto old = scope_.columns.begin(); old != scope_.columns.end(); ++old) {
      if (!old->is_output() || !old->is_named(column.name)) continue;
      old->presence = Presence::kShadowed;
      place = std::min(place, old);
    }
    scope_.columns.insert(place, std::move(column));
  }
  std::erase_if(scope_.columns, [](const auto& column) {
    return !column.is_output() && !column.source && column.aliases.empty();
  });
  if (is_long) nest();
}

void Frame::select(std::vector<ScopeColumn> columns) {
  for (auto& old : scope_.columns) {
    // A column that is selected as it is keeps its qualified names.
    const auto kept = std::ranges::find_if(columns, [&](const auto& column) {
      return old.is_named(column.name) && old.value->Equals(*column.value) && !column.source;
    });
    if (kept != columns.end()) {
      kept->source = std::exchange(old.source, {});
      kept->aliases = std::exchange(old.aliases, {});
    }
    old.presence = Presence::kDropped;
  }
  std::ranges::copy_if(scope_.columns, std::back_inserter(columns),
                       [](const auto& old) { return old.source.has_value(); });
  scope_.columns = std::move(columns);
  scope_.output();
}

void Frame::nest() {
  is_nested_ = true;
  forget_dropped();
  auto inner = scope_.columns;
  duckdb::identifier_set_t taken;
  for (std::size_t i = 0; i < inner.size(); ++i) {
    while (!taken.emplace(inner[i].name).second) inner[i].name += '_';
    scope_.columns[i].value = column_of(0, duckdb::Identifier(inner[i].name));
  }
  first_relation_ = "(SELECT " + select_list(inner) + " " + clauses() + ")";
  joins_.clear();
  filters_.clear();
  relations_ = 1;
}

bool Frame::is_plain() const {
  return filters_.empty() && std::ranges::all_of(scope_.columns, [](const auto& column) {
           return column.value->GetExpressionClass() == duckdb::ExpressionClass::COLUMN_REF;
         });
}

/// For a plain block of one relation, which is to have another number.
void Frame::read_from(std::size_t relation) {
  for (auto& column : scope_.columns) {
    column.value = column_of(relation, column.value->Cast<duckdb::ColumnRefExpression>().GetColumnName());
  }
}

void Frame::forget_dropped() {
  std::erase_if(scope_.columns, [](const auto& column) { return column.presence == Presence::kDropped; });
}

}  // namespace deltaic::frames
