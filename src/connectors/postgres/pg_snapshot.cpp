#include "connectors/postgres/pg_snapshot.hpp"

namespace deltaic::connectors {

PgSnapshot::PgSnapshot(PgConnection& connection, std::deque<Part> parts)
    : connection_(connection), parts_(std::move(parts)) {
  std::vector<std::string> leaves;
  for (const Part& part : parts_) {
    for (const PgTable::Leaf& leaf : part.table.leaves) leaves.push_back("ONLY " + leaf.name);
  }
  try {
    if (!leaves.empty()) connection.run("LOCK TABLE " + pg_list(leaves) + " IN ACCESS SHARE MODE");
  } catch (const PgError& error) {
    if (error.state != PgError::kNoTable) throw;
    throw StartAgain(error.what());
  }
}

std::optional<Block> PgSnapshot::read(std::size_t bytes) {
  if (parts_.empty()) return std::nullopt;
  const Part& part = parts_.front();
  Block block{
      .origin = part.table.name + " row", .format = part.format, .table = part.number, .is_snapshot = true};
  block.bytes.reserve(bytes + bytes / 8);
  if (!fill(block, bytes)) {
    parts_.pop_front();
    leaves_begun_ = rows_ = 0;
    if (parts_.empty()) connection_.run("COMMIT");
  }
  block.pad();
  return block;
}

bool PgSnapshot::fill(Block& block, std::size_t bytes) {
  const PgTable& table = parts_.front().table;
  while (block.bytes.size() < bytes) {
    if (!is_copying_) {
      if (leaves_begun_ == table.leaves.size()) return false;
      std::vector<std::string> names;
      for (const PgTable::Column& column : table.columns) names.push_back(column.name);
      connection_.run("COPY " + table.leaves[leaves_begun_++].name + " (" + pg_identifiers(names) +
                      ") TO STDOUT");
    }
    const auto [line, is_end] = connection_.receive(std::chrono::milliseconds(50));
    is_copying_ = !is_end;
    if (!line.empty()) block.records.push_back({block.keep(line.substr(0, line.size() - 1)), ++rows_});
  }
  return true;
}

}  // namespace deltaic::connectors
