#include "plan/placement.hpp"

#include <numeric>

#include "plan/properties.hpp"
#include "plan/stored_input.hpp"

namespace deltaic::plan {
namespace {

using Site = Placement::Site;
using JoinLink = JoinPlacer::Link;

/// Every shard keeps what is sent to all, so a wrong guess costs more there.
constexpr double kRiskOfSendingToAll = 2;

/// For each part of a key, the number of a link that has it on this side. Empty unless all have one.
std::vector<std::size_t> links_on_key(const Placement& at, const JoinPlacer::Links& links,
                                      Expr JoinLink::* side) {
  std::vector<std::size_t> found;
  for (const Columns& part : at.key) {
    const auto link = std::ranges::find_if(links, [&](const JoinLink& each) {
      const auto column = as_widened_column(*(each.*side));
      return column && contains(part, *column);
    });
    if (link == links.end()) return {};
    found.push_back(link - links.begin());
  }
  return found;
}

bool have_one_key(const Placement& left, const Placement& right, const JoinPlacer::Links& links) {
  if (left.key.empty() || left.key.size() != right.key.size()) return false;
  for (std::size_t part = 0; part < left.key.size(); ++part) {
    const auto links_parts = [&](const JoinLink& link) {
      const auto on_left = as_widened_column(*link.left);
      const auto on_right = as_widened_column(*link.right);
      return on_left && on_right && contains(left.key[part], *on_left) &&
             contains(right.key[part], *on_right);
    };
    if (std::ranges::none_of(links, links_parts)) return false;
  }
  return true;
}

bool is_looked_up(const Node& node, const JoinPlacer::Links& links, Expr JoinLink::* side) {
  Columns key;
  for (const JoinLink& link : links) {
    if (const auto column = as_widened_column(*(link.*side))) key.push_back(*column);
  }
  return is_unique_on(node, key);
}

}  // namespace

bool Placement::keeps_together(const Columns& columns) const {
  const auto is_among = [&](const Columns& part) { return !only(part, columns).empty(); };
  return !is_split() || (!key.empty() && std::ranges::all_of(key, is_among));
}

void Placement::add_equal(ColumnId first, ColumnId second) {
  for (Columns& part : key) {
    if (contains(part, first) || contains(part, second)) part = united(part, {first, second});
  }
}

void Placement::keep_only(const Columns& columns) {
  for (Columns& part : key) part = only(part, columns);
  if (std::ranges::any_of(key, &Columns::empty)) key.clear();
}

void Placed::move_by(const Columns& key, const std::string& reason) const {
  const auto way = at.site == Site::kAnywhere ? Exchange::Way::kOwnShare : Exchange::Way::kByKey;
  Builder::stack(node, Exchange{way, key, at.site == Site::kHead, reason});
  at = {Site::kShards, {}, at.rows};
  for (const ColumnId column : key) at.key.push_back({column});
}

void Placed::move_to_all_shards(const std::string& reason) const {
  if (at.site != Site::kAnywhere)
    Builder::stack(node, Exchange{Exchange::Way::kToAllShards, {}, at.site == Site::kHead, reason});
}

void Placed::move_to_head(const std::string& reason) const {
  if (!at.is_split()) return;
  Builder::stack(node, Exchange{Exchange::Way::kToHead, {}, false, reason});
  at = {Site::kHead, {}, at.rows};
}

struct JoinPlacer::Way {
  enum class Kind : std::uint8_t { kStay, kByKey, kLeftToAll, kRightToAll, kToHead };
  Kind kind = Kind::kStay;
  /// About how many rows it moves.
  double cost = 0;
  /// For `kByKey`: the numbers of the links that give the key, and which sides go.
  std::vector<std::size_t> key;
  bool moves_left = false;
  bool moves_right = false;
};

JoinPlacer::Links JoinPlacer::links_of(const std::vector<Expr>& conditions, const Node& left,
                                       const Node& right) {
  Links links;
  for (const Expr& condition : conditions) {
    const auto comparison = as_comparison_across(*condition, left.columns, right.columns);
    if (comparison && comparison->is_equality() && !columns_in(*comparison->left).empty() &&
        !columns_in(*comparison->right).empty())
      links.push_back({comparison->left->Copy(), comparison->right->Copy()});
  }
  return links;
}

JoinPlacer::Way JoinPlacer::cheapest_way(JoinKind kind, Placed left, Placed right, const Links& links) const {
  using enum Way::Kind;
  const Placement& l = left.at;
  const Placement& r = right.at;
  if (!l.is_split() && !r.is_split()) return {};
  const double gathered = (l.is_split() ? l.rows : 0) + (r.is_split() ? r.rows : 0);
  if (l.site == Site::kRecursion || r.site == Site::kRecursion) return {kToHead, gathered};
  // A side may be on every shard unless its rows also come out for having no match.
  const bool copies_right = l.is_split() && kind != JoinKind::kFull;
  const bool copies_left = r.is_split() && kind == JoinKind::kInner;
  if (have_one_key(l, r, links)) return {};
  if (copies_right && r.site == Site::kAnywhere) return {kRightToAll};
  if (copies_left && l.site == Site::kAnywhere) return {kLeftToAll};

  std::vector<Way> ways;
  if (auto key = links_on_key(l, links, &Link::left); !key.empty())
    ways.push_back({kByKey, r.rows, std::move(key), false, true});
  if (auto key = links_on_key(r, links, &Link::right); !key.empty())
    ways.push_back({kByKey, l.rows, std::move(key), true, false});
  if (!links.empty()) {
    Way& both =
        ways.emplace_back(Way{kByKey, l.rows + r.rows, std::vector<std::size_t>(links.size()), true, true});
    std::iota(both.key.begin(), both.key.end(), 0);
  }
  if (copies_right) ways.push_back({kRightToAll, r.rows * shards_ * kRiskOfSendingToAll});
  if (copies_left) ways.push_back({kLeftToAll, l.rows * shards_ * kRiskOfSendingToAll});
  return ways.empty() ? Way{kToHead, gathered} : std::ranges::min(ways, {}, &Way::cost);
}

Placement JoinPlacer::place(JoinKind kind, Placed left, Placed right, const Links& links) {
  const double rows = count_rows(kind, left, right, links);
  const Way way = cheapest_way(kind, left, right, links);
  const auto move = [&](Placed side, Expr Link::* own) {
    Columns key;
    for (const std::size_t link : way.key) {
      const duckdb::Expression& value = *(links[link].*own);
      const auto column = as_widened_column(value);
      key.push_back(column ? *column : build_.compute(side.node, value.Copy()));
    }
    side.move_by(key, "the join needs the rows of a key together");
  };
  if (way.moves_left) move(left, &Link::left);
  if (way.moves_right) move(right, &Link::right);
  const char* copied = links.empty() ? "the join has no key" : "this side of the join is much the smaller";
  if (way.kind == Way::Kind::kLeftToAll) left.move_to_all_shards(copied);
  if (way.kind == Way::Kind::kRightToAll) right.move_to_all_shards(copied);
  if (way.kind == Way::Kind::kToHead) {
    const bool recurses = left.at.site == Site::kRecursion || right.at.site == Site::kRecursion;
    for (const Placed& side : {left, right})
      side.move_to_head(recurses ? "a recursion runs there" : "the join has no key");
  }

  Placement result = way.kind == Way::Kind::kLeftToAll ? right.at : left.at;
  if (!result.is_split()) result.site = std::max(left.at.site, right.at.site);
  result.rows = rows;
  if (kind == JoinKind::kFull) result.key.clear();
  if (kind != JoinKind::kInner) return result;
  if (way.kind == Way::Kind::kStay || way.kind == Way::Kind::kByKey) {
    for (std::size_t part = 0; part < result.key.size(); ++part)
      result.key[part] = united(result.key[part], right.at.key[part]);
  }
  for (const Link& link : links) {
    const auto on_left = as_widened_column(*link.left);
    const auto on_right = as_widened_column(*link.right);
    if (on_left && on_right) result.add_equal(*on_left, *on_right);
  }
  return result;
}

Placement JoinPlacer::place_all(std::vector<NodePtr> parts, std::vector<Placement> placements,
                                std::vector<Expr> conditions, NodePtr& result) {
  const auto filter = [&](NodePtr& part) {
    for (Expr& condition : conditions) {
      if (contains_all(part->columns, columns_in(*condition))) Builder::filter(part, std::move(condition));
    }
    std::erase(conditions, nullptr);
  };
  const auto side = [&](std::size_t part) { return Placed{parts[part], placements[part]}; };
  // Less comes first. A join that stays but may multiply rows comes late, lest they all be moved afterwards.
  const auto rank = [&](std::size_t left, std::size_t right) -> std::pair<int, double> {
    const Links links = links_of(conditions, *parts[left], *parts[right]);
    const double cost = cheapest_way(JoinKind::kInner, side(left), side(right), links).cost;
    const bool are_split = placements[left].is_split() && placements[right].is_split();
    if (links.empty()) return {4, placements[left].rows * placements[right].rows};
    if (cost > 0) return {2, cost};
    if (are_split) return {0, 0};
    const auto is_dimension = [&](std::size_t part, Expr Link::* own) {
      return !placements[part].is_split() && is_looked_up(*parts[part], links, own);
    };
    const double growth = count_rows(JoinKind::kInner, side(left), side(right), links) /
                          std::max(placements[left].rows, placements[right].rows);
    return {is_dimension(left, &Link::left) || is_dimension(right, &Link::right) || growth <= 1 ? 1 : 3,
            growth};
  };

  std::ranges::for_each(parts, filter);
  while (parts.size() > 1) {
    std::optional<std::tuple<std::pair<int, double>, std::size_t, std::size_t>> best;
    for (std::size_t left = 0; left < parts.size(); ++left) {
      for (std::size_t right = left + 1; right < parts.size(); ++right) {
        const std::tuple candidate{rank(left, right), left, right};
        if (!best || candidate < *best) best = candidate;
      }
    }
    const auto [merit, left, right] = best.value();
    placements[left] =
        place(JoinKind::kInner, side(left), side(right), links_of(conditions, *parts[left], *parts[right]));
    parts[left] = Builder::join(JoinKind::kInner, std::move(parts[left]), std::move(parts[right]), {});
    filter(parts[left]);
    parts.erase(parts.begin() + static_cast<std::ptrdiff_t>(right));
    placements.erase(placements.begin() + static_cast<std::ptrdiff_t>(right));
  }
  result = std::move(parts[0]);
  return placements[0];
}

double JoinPlacer::count_values(const duckdb::Expression& value) {
  const auto column = as_widened_column(value);
  const ColumnInfo* info = column ? &build_.plan().columns[*column] : nullptr;
  if (info == nullptr || !info->table) return 0;
  const auto [known, is_new] = values_.try_emplace({info->table->id, info->table_column});
  if (is_new) known->second = guesses_.distinct_values(*info->table, info->table_column);
  return known->second;
}

double JoinPlacer::count_groups(const Columns& columns, double rows) {
  constexpr double kUnknownShare = 0.2;
  double groups = 1;
  for (const ColumnId column : columns) {
    const double values = count_values(*build_.ref(column));
    groups *= values > 0 ? values : std::max(1.0, rows * kUnknownShare);
  }
  return std::min(groups, rows);
}

double JoinPlacer::count_rows(JoinKind kind, Placed left, Placed right, const Links& links) {
  double values = 0;
  for (const Link& link : links)
    values = std::max({values, count_values(*link.left), count_values(*link.right)});
  if (values == 0) values = links.empty() ? 1 : std::min(left.at.rows, right.at.rows);
  double pairs = left.at.rows * right.at.rows / values;
  if (is_looked_up(*right.node, links, &Link::right)) pairs = std::min(pairs, left.at.rows);
  if (is_looked_up(*left.node, links, &Link::left)) pairs = std::min(pairs, right.at.rows);
  switch (kind) {
    case JoinKind::kInner:
      return std::max(1.0, pairs);
    case JoinKind::kSemi:
      return std::clamp(pairs, 1.0, left.at.rows);
    case JoinKind::kLeft:
    case JoinKind::kFull:
      return std::max(pairs, left.at.rows);
    default:
      return left.at.rows;
  }
}

}  // namespace deltaic::plan
