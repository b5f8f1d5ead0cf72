// The messages are those of version 1 in "Logical Replication Message Formats" of PostgreSQL's manual.
#include "connectors/postgres/pg_changes.hpp"

namespace deltaic::connectors {
namespace {

void read_tuple(PgMessage& message, std::vector<Cell>& cells) {
  cells.resize(message.number<std::uint16_t>());
  for (Cell& cell : cells) {
    cell = {static_cast<Cell::Sort>(message.letter())};
    if (cell.sort == Cell::Sort::kText) cell.text = message.bytes(message.number<std::uint32_t>());
  }
}

}  // namespace

void PgChanges::aim_at(std::vector<Target> targets) {
  targets_ = std::move(targets);
  blocks_.clear();
  blocks_.resize(targets_.size());
  for (auto& [oid, relation] : relations_) relation.routes.reset();
}

void PgChanges::describe(PgMessage& message) {
  Relation& relation = relations_[message.number<std::uint32_t>()] = {};
  message.name();
  message.name();
  relation.has_whole_rows = message.letter() == 'f';
  relation.columns.resize(message.number<std::uint16_t>());
  for (Relation::Column& column : relation.columns) {
    column.is_key = (message.letter() & 1) != 0;
    column.name = message.name();
    column.type = message.number<std::uint32_t>();
    message.number<std::uint32_t>();
  }
}

const std::vector<PgChanges::Route>& PgChanges::routes_of(std::int64_t oid) {
  Relation& relation = relations_[oid];
  if (relation.routes) return *relation.routes;
  std::vector<Route> routes;
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (std::ranges::count(targets_[i].leaves, oid) > 0) routes.push_back(route_to(i, relation));
  }
  return relation.routes.emplace(std::move(routes));
}

PgChanges::Route PgChanges::route_to(std::size_t target, const Relation& relation) const {
  const PgTable& table = targets_[target].table;
  const auto start_again = [&] {
    return StartAgain("the log has rows of its table with other columns or another key",
                      targets_[target].number);
  };
  Route route{target};
  for (const PgTable::Column& column : table.columns) {
    const auto found = std::ranges::find(relation.columns, column.name, &Relation::Column::name);
    if (found == relation.columns.end() || found->type != column.oid) throw start_again();
    route.places.push_back(found - relation.columns.begin());
  }
  const auto is_logged = [&](std::size_t column) { return relation.columns[route.places[column]].is_key; };
  if (!relation.has_whole_rows && (table.key.empty() || !std::ranges::all_of(table.key, is_logged)))
    throw start_again();
  return route;
}

void PgChanges::add(char sort, PgMessage& message, Lsn place) {
  if (sort == 'T') {
    auto count = message.number<std::uint32_t>();
    for (message.letter(); count > 0; --count) {
      for (const Route& route : routes_of(message.number<std::uint32_t>()))
        throw StartAgain("its table was truncated", targets_[route.target].number);
    }
    return;
  }
  const std::vector<Route>& routes = routes_of(message.number<std::uint32_t>());
  if (routes.empty()) return;
  old_.clear();
  while (!message.rest().empty()) read_tuple(message, message.letter() == 'N' ? new_ : old_);
  for (const Route& route : routes) {
    if (sort == 'I') add_record(route, ChangeSort::kInsert, new_, place);
    if (sort == 'D') add_record(route, ChangeSort::kDelete, old_, place);
    if (sort == 'U') add_update(route, place);
  }
}

/// The old row is there if the log has whole rows, or else its key if that has changed or is large.
void PgChanges::add_update(const Route& route, Lsn place) {
  const Target& target = targets_[route.target];
  bool lacks_values = false;
  for (const std::size_t column : route.places) {
    if (new_.at(column).sort != Cell::Sort::kUnchanged) continue;
    if (!old_.empty() && old_.at(column).sort == Cell::Sort::kText) new_[column] = old_[column];
    lacks_values |= new_[column].sort == Cell::Sort::kUnchanged;
  }
  const auto has_changed = [&](std::size_t column) {
    return !old_.empty() && old_.at(route.places[column]) != new_[route.places[column]];
  };
  const std::vector<std::size_t>& key = target.table.key;
  if (!key.empty() && !target.splits_updates && std::ranges::none_of(key, has_changed))
    return add_record(route, ChangeSort::kInsert, new_, place);
  add_record(route, lacks_values ? ChangeSort::kLinkedDelete : ChangeSort::kDelete,
             old_.empty() ? new_ : old_, place);
  add_record(route, lacks_values ? ChangeSort::kLinkedInsert : ChangeSort::kInsert, new_, place);
}

void PgChanges::add_record(const Route& route, ChangeSort sort, const std::vector<Cell>& row, Lsn place) {
  const std::vector<std::size_t>& key = targets_[route.target].table.key;
  const bool has_only_key =
      !key.empty() && (sort == ChangeSort::kDelete || sort == ChangeSort::kLinkedDelete);
  Block& block = blocks_[route.target];
  const std::size_t start = block.bytes.size();
  block.bytes += static_cast<char>(sort);
  for (std::size_t i = 0; i < route.places.size(); ++i)
    append_cell(has_only_key && std::ranges::count(key, i) == 0 ? Cell{} : row.at(route.places[i]),
                block.bytes);
  const std::size_t size = block.bytes.size() - start;
  block.records.push_back({{static_cast<std::uint32_t>(start), static_cast<std::uint32_t>(size)}, place});
  bytes_ += size;
}

void PgChanges::move_blocks_to(std::deque<Block>& blocks) {
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    if (blocks_[i].records.empty()) continue;
    Block& block = blocks.emplace_back(std::exchange(blocks_[i], {}));
    block.origin = targets_[i].table.name + " at log position";
    block.format = targets_[i].format;
    block.table = targets_[i].number;
    block.pad();
  }
  bytes_ = 0;
}

}  // namespace deltaic::connectors
