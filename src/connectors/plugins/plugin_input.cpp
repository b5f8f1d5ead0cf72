#include "connectors/plugins/plugin_input.hpp"

#include "base/sizes.hpp"
#include "connectors/contract/uri.hpp"
#include "connectors/plugins/registry.hpp"

namespace deltaic::connectors {
namespace {

std::vector<store::Column> columns_read_by(const sql::ArrowReader& reader) {
  std::vector<store::Column> columns;
  for (const std::string& name : reader.names()) columns.push_back({name, reader.types()[columns.size()]});
  return columns;
}

}  // namespace

PluginInput::PluginInput(const SourceSettings& settings, std::string bookmark, Surroundings& surroundings)
    : place_(shown_path(settings.uri)),
      surroundings_(surroundings),
      source_(open_source(settings.uri, settings.plugin)),
      position_(std::move(bookmark)) {}

std::vector<store::Column> PluginInput::columns() {
  return call_plugin(
      place_, [&] { return columns_read_by(sql::ArrowReader(surroundings_.context, source_->schema())); });
}

void PluginInput::look() {
  reader_.reset();
  ready_.clear();
  part_ = {};
  is_in_change_ = is_at_end_ = false;
  call_plugin(place_, [&] { source_->seek(position_); });
}

Input::Backlog PluginInput::backlog() const { return {.messages = is_at_end_ ? 0 : part_.backlog}; }

bool PluginInput::next_part() {
  return call_plugin(place_, [&] {
    std::optional<SourceChange> part = source_->next();
    is_at_end_ = !part;
    if (!part && is_in_change_) throw InputError("the connector ended a change without a position");
    if (!part) return false;
    part_ = std::move(*part);
    if (part_.position == "") throw InputError("the connector gave an empty position");
    columns_.clear();
    if (!part_.rows) return true;
    columns_ = columns_read_by(reader_.emplace(surroundings_.context, std::move(*part_.rows)));
    if (!part_.is_weighted) return true;
    if (columns_.size() < 2 || !columns_.back().type.IsIntegral())
      throw InputError("the last column of weighted rows must have their weights, as integers");
    columns_.pop_back();
    return true;
  });
}

std::optional<PluginInput::Head> PluginInput::next_change() {
  if (is_at_end_ || !next_part()) return std::nullopt;
  is_in_change_ = true;
  rows_read_ = 0;
  return Head{columns_, part_.is_whole, reader_ && !part_.is_weighted};
}

std::optional<Block> PluginInput::read_change() {
  const auto is_full = [&] {
    return ready_.size() > 1 ||
           (!ready_.empty() && ready_.front().rows.size() * kBatchRows * columns_.size() * sizeof(double) >=
                                   sizes().block_bytes);
  };
  while (is_in_change_ && !is_full()) {
    surroundings_.check_stop();
    if (duckdb::DataChunk* rows = reader_ ? call_plugin(place_, [&] { return reader_->next(); }) : nullptr) {
      add_rows(*rows);
      continue;
    }
    reader_.reset();
    // The next part may have other columns.
    if (!ready_.empty()) break;
    if (part_.position) {
      position_ = *part_.position;
      is_in_change_ = false;
    } else {
      next_part();
    }
  }
  if (ready_.empty()) return std::nullopt;
  Block block = std::move(ready_.front());
  ready_.pop_front();
  return block;
}

std::optional<Block> PluginInput::read(std::size_t /*bytes*/) {
  const auto refuse = [&](const char* what) {
    throw InputError(place_ + what +
                     ", which a source with mode = 'append' cannot follow; drop the source, " +
                     "and create it with mode = 'mirror'");
  };
  if (!is_in_change_) {
    const std::optional<Head> head = next_change();
    if (!head) return std::nullopt;
    if (head->is_whole && !position_.empty()) refuse(" must be read again from its start");
  }
  std::optional<Block> block = read_change();
  if (block && block->retracts) refuse(" has taken rows back");
  // An empty block lets the round end with the change.
  return block ? std::move(block) : Block{};
}

void PluginInput::add_rows(duckdb::DataChunk& rows) {
  if (!part_.is_weighted)
    return add_copy(rows, *duckdb::FlatVector::IncrementalSelectionVector(), rows.size(), false);
  duckdb::Vector weights(duckdb::LogicalType::BIGINT, rows.size());
  std::string error;
  const bool fits = duckdb::VectorOperations::DefaultTryCast(rows.data.back(), weights, rows.size(), &error);
  if (!fits || duckdb::VectorOperations::HasNull(weights))
    throw InputError(place_ + ": a row has a weight that is NULL or too large");
  weights.Flatten();
  const Weight* weight = duckdb::FlatVector::GetData<Weight>(weights);
  duckdb::SelectionVector chosen(kBatchRows);
  for (const Weight sign : {-1, 1}) {
    std::size_t count = 0;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      for (Weight left = weight[row]; sign < 0 ? left < 0 : left > 0; left -= sign) {
        chosen.set_index(count++, row);
        if (count == kBatchRows) add_copy(rows, chosen, std::exchange(count, 0), sign < 0);
      }
    }
    if (count > 0) add_copy(rows, chosen, count, sign < 0);
  }
}

void PluginInput::add_copy(duckdb::DataChunk& rows, const duckdb::SelectionVector& chosen, std::size_t count,
                           bool retracts) {
  surroundings_.check_stop();
  if (ready_.empty() || ready_.back().retracts != retracts)
    ready_.push_back(
        {.origin = place_ + " row", .columns = columns_, .first_row = rows_read_, .retracts = retracts});
  duckdb::DataChunk& copy = *ready_.back().rows.emplace_back(std::make_unique<duckdb::DataChunk>());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    duckdb::Vector& values = copy.data.emplace_back(columns_[i].type, count);
    duckdb::VectorOperations::Copy(rows.data[i], values, chosen, count, 0, 0);
  }
  copy.SetChildCardinality(count);
  rows_read_ += count;
}

}  // namespace deltaic::connectors
