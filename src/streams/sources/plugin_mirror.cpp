#include "streams/sources/plugin_mirror.hpp"

#include "connectors/contract/uri.hpp"
#include "store/rows/event_time.hpp"
#include "store/rows/table_writer.hpp"
#include "streams/sources/mirrored_rejects.hpp"
#include "streams/sources/source_state.hpp"
#include "streams/sources/table_copy.hpp"
#include "streams/sources/widening.hpp"

namespace deltaic::streams {
namespace {

using ChangeMode = store::TableWriter::Mode;

constexpr std::chrono::milliseconds kMirrorRoundTime{250};

/// The change does not fit the rows that the source has.
struct OutOfStep : ConflictError {
  using ConflictError::ConflictError;
};

}  // namespace

bool PluginMirror::pull(store::Transaction& transaction, std::string& position, bool looks,
                        RefreshReport& report) try {
  const store::Transaction::Savepoint before = transaction.savepoint();
  const bool is_from_the_start = position.empty();
  try {
    return apply_changes(transaction, position, looks, report);
  } catch (const OutOfStep& conflict) {
    const std::string why = connectors::shown_path(settings_.uri) +
                            " gave a change that does not fit the rows (" + conflict.what() + ")";
    if (is_from_the_start) throw InputError(why);
    host_.warn(why + ", so all of it is read again");
    transaction.roll_back_to(before);
    input_.reset();
    position.clear();
    report = {};
    return pull(transaction, position, true, report);
  }
} catch (...) {
  input_.reset();
  throw;
}

bool PluginMirror::apply_changes(store::Transaction& transaction, std::string& position, bool looks,
                                 RefreshReport& report) {
  const bool reopens = !input_ || input_->bookmark() != position;
  if (reopens) input_.emplace(settings_, position, host_.surroundings());
  if (reopens || looks) input_->look();
  // Rows without a position are from another definition, and readers must not see them go one by one.
  const bool starts_over = position.empty() && transaction.get(source_)->contents.rows > 0;
  const auto deadline = std::chrono::steady_clock::now() + kMirrorRoundTime;
  for (bool is_first = true; is_first || starts_over || std::chrono::steady_clock::now() < deadline;
       is_first = false) {
    std::optional<connectors::PluginInput::Head> head = input_->next_change();
    const bool is_at_end = !head;
    if (is_at_end && !(starts_over && is_first)) return true;
    if (is_at_end) head.emplace();
    head->is_whole |= position.empty();
    transaction.prepare_to_write();
    take_columns(transaction, *head);
    // Another definition may have had other reasons.
    if (position.empty()) views::forget_rejects(transaction, source_, {.has_all = true});
    if (head->is_whole) {
      report.strategy = Strategy::kFull;
      report.reason = position.empty() ? "it was read from its start" : "its changes could not be followed";
    }
    write_change(transaction, *head, report);
    position = input_->bookmark();
    if (is_at_end) return true;
  }
  return false;
}

void PluginMirror::take_columns(store::Transaction& transaction,
                                const connectors::PluginInput::Head& head) const {
  if (head.columns.empty() || !settings_.declared.empty()) return;
  const store::ObjectPtr source = transaction.get(source_);
  const store::Definition& old = *source->definition;
  std::vector<store::Column> wanted = head.is_whole ? std::vector<store::Column>() : old.columns;
  for (store::Column column : head.columns) {
    const std::optional<std::size_t> known = old.find_column(column.name);
    if (!known && settings_.new_columns != connectors::SourceSettings::NewColumns::kAdd) {
      if (settings_.new_columns == connectors::SourceSettings::NewColumns::kIgnore) continue;
      throw InputError("there is no column for " + column.name + "; set new_columns = 'add' or 'ignore'");
    }
    const bool is_chosen = known && connectors::Schema::is_declared(column.name, settings_);
    if (is_chosen) column.type = old.columns[*known].type;
    if (head.is_whole || !known) {
      wanted.push_back(std::move(column));
    } else if (!is_chosen) {
      wanted[*known].type = connectors::common_type(wanted[*known].type, column.type);
    }
  }
  if (wanted == old.columns) return;
  if (!head.is_whole) return void(widen_source(host_, transaction, source_, std::move(wanted)));
  if (wanted.empty())
    throw InputError(connectors::shown_path(settings_.uri) + " has none of its columns left");
  store::Definition reshaped = old;
  reshaped.columns = wanted;
  store::check_time_options(reshaped);
  reshape_source(transaction, source_, {std::move(wanted)});
}

void PluginMirror::write_change(store::Transaction& transaction, const connectors::PluginInput::Head& head,
                                RefreshReport& report) {
  const bool replaces = head.is_whole && transaction.get(source_)->contents.rows > 0;
  const ChangeMode mode = replaces         ? ChangeMode::kReplace
                          : head.only_adds ? ChangeMode::kInsert
                                           : ChangeMode::kChange;
  using RejectsChange = MirroredRejects::Change;
  MirroredRejects rejects(host_.context(), transaction, source_,
                          head.is_whole    ? RejectsChange::kWhole
                          : head.only_adds ? RejectsChange::kAdds
                                           : RejectsChange::kWeighted);
  // Most changes are one block, which is not worth other threads.
  std::deque<connectors::Block> ahead;
  while (ahead.size() < 2) {
    std::optional<connectors::Block> block = input_->read_change();
    if (!block) break;
    ahead.push_back(std::move(*block));
  }
  if (ahead.empty() && !replaces) return rejects.finish();
  const connectors::Schema schema = schema_of(*transaction.get(source_)->definition, {});
  store::TableWriter writer(transaction, source_, mode, false);
  std::mutex mutex;
  bool has_failed = false;
  const auto take = [&]() -> std::optional<connectors::Block> {
    const std::scoped_lock lock(mutex);
    if (std::exchange(has_failed, true)) return std::nullopt;
    transaction.check_interrupt();
    std::optional<connectors::Block> block = ahead.empty() ? input_->read_change() : std::move(ahead.front());
    if (!ahead.empty()) ahead.pop_front();
    has_failed = false;
    for (std::size_t i = 0; block && i < block->rows.size(); ++i) {
      report.rows_in += block->rows[i]->size();
      transaction.client().rows_read += block->rows[i]->size();
    }
    return block;
  };
  const auto work = [&](Worker worker) {
    connectors::Decoder decoder(settings_, schema, host_.context());
    while (const std::optional<connectors::Block> block = take()) {
      if (block->retracts && mode == ChangeMode::kInsert)
        throw InputError(block->place() +
                         ": a change that starts with plain rows cannot go on with retractions");
      const connectors::Decoded decoded = decoder.decode(*block);
      for (const connectors::Fault& fault : decoded.faults) {
        if (!settings_.skips_bad_records)
          throw InputError(fault.position + ": " + fault.reason + ", or set on_error = 'skip'");
        rejects.take(fault, block->retracts);
      }
      for (const auto& rows : decoded.rows)
        writer.apply(worker, {*rows, block->retracts ? delete_weights() : insert_weights()});
    }
  };
  const bool spreads = ahead.size() > 1 && ahead[0].rows.size() > 1;
  parallel_for(spreads ? worker_count() : 1, spreads, [&](Worker worker, std::size_t) {
    try {
      work(worker);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      has_failed = true;
      throw;
    }
  });
  try {
    const store::WriteCounts counts = writer.finish();
    report.rows_out += counts.inserted + counts.deleted;
  } catch (const ConflictError& conflict) {
    throw OutOfStep(conflict.what());
  }
  rejects.finish();
  if (report.strategy == Strategy::kSkipped) report.strategy = Strategy::kIncremental;
}

}  // namespace deltaic::streams
