#include "streams/sinks/sink_writer.hpp"

#include <thread>

#include "base/sizes.hpp"
#include "connectors/contract/uri.hpp"
#include "connectors/files/open_file.hpp"
#include "store/catalog/storage.hpp"
#include "streams/host/open.hpp"
#include "streams/sinks/sinks.hpp"

namespace deltaic::streams {
namespace {

constexpr int kMostAttempts = 10;
constexpr std::chrono::seconds kBetweenChecks{10};

}  // namespace

SinkWriter::SinkWriter(Host& host, const store::Object& sink)
    : host_(host),
      id_(sink.id),
      connector_(*sink.kind().connector()),
      settings_(connectors::SinkSettings::of(*sink.definition)) {
  if (!sink.definition->plan_notes.empty())
    zone_ = views::ViewNotes::decode(sink.definition->plan_notes).settings;
}

std::uint64_t SinkWriter::feed() {
  const views::SettingsScope zone(host_.connection(), zone_);
  bool& is_recovering = host_.surroundings().is_recovering;
  std::uint64_t rows = 0;
  is_last_shipment_ = false;
  for (int failures = 0; !is_closed_;) {
    try {
      is_recovering = failures > 0;
      const std::optional<std::uint64_t> delivered = deliver(failures);
      rows += delivered.value_or(0);
      if (!delivered || (is_last_shipment_ && !owed_)) break;
      failures = 0;
    } catch (const connectors::OutputClosed&) {
      owed_.reset();
      is_closed_ = true;
    } catch (const connectors::UncertainDelivery& failure) {
      output_.reset();
      owed_.reset();
      const bool is_elsewhere = settings_.is_plugged() || settings_.writes_objects();
      if (failures > 0 && host_.surroundings().holds_up_others) throw;
      if (++failures >= kMostAttempts && !(is_elsewhere && host_.surroundings().is_following)) throw;
      failures = std::min(failures, kMostAttempts);
      host_.warn(std::string(failure.what()) + "; finding out what arrived");
      // Such an output may open at once, though its system is overloaded or away.
      for (int pauses = is_elsewhere ? 1 << (failures - 1) : 0; pauses > 0; --pauses) {
        host_.surroundings().check_stop();
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
    } catch (const connectors::NeedsAllRows& need) {
      output_.reset();
      owed_.reset();
      start_over(need);
    } catch (...) {
      output_.reset();
      owed_.reset();
      throw;
    }
  }
  return rows;
}

void SinkWriter::start_over(const connectors::NeedsAllRows& need) {
  commit([&](store::Transaction& transaction) {
    const store::ObjectPtr input = transaction.get(transaction.get(id_)->definition->dependencies.front());
    if (!need.is_empty && has_let_rows_go(*input)) {
      throw InputError(need.what() + (", and " + input->name()) +
                       " no longer has all its rows; empty the table, or name another");
    }
    owe_all_again(transaction, id_);
  });
  host_.warn(need.what() + (", so the sink " + settings_.name) + " writes all rows again");
}

std::optional<std::uint64_t> SinkWriter::deliver(int failures) {
  SinkState state;
  bool has_begun = false;
  commit([&](store::Transaction& transaction) { has_begun = begin(transaction, state, failures); });
  if (!has_begun) return std::nullopt;

  std::uint64_t rows = 0;
  commit([&](store::Transaction& transaction) {
    const auto start = std::chrono::steady_clock::now();
    rows = owed_->read(transaction, state.begun.value(),
                       [&](duckdb::DataChunk& chunk, bool deletes) { output_->write(chunk, deletes); });
    transaction.check_reads();
    settle(transaction, state, output_->finish(), rows);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (rows > 0)
      transaction.log_refresh(
          {settings_.name, to_string(Strategy::kIncremental), "", rows, rows, elapsed.count()});
  });
  return rows;
}

bool SinkWriter::begin(store::Transaction& transaction, SinkState& state, int failures) {
  state = SinkState::of(transaction, *transaction.get(id_));
  const auto has_work = [&] {
    const store::ObjectPtr sink = transaction.get(id_);
    const store::InputCursor& cursor = sink->progress.cursors.front();
    const store::ObjectPtr input = transaction.get(cursor.input);
    return !state.has_started || state.shipment || !sink->progress.error.empty() ||
           input->has_moved_since(cursor) ||
           (settings_.replaces_all && !settings_.writes_objects() && !connectors::status_of(settings_.uri)) ||
           (state.layout && *state.layout + 1 != input->contents.layouts->size());
  };
  const bool is_following = host_.surroundings().is_following;
  const bool checks = settings_.is_plugged() && settings_.keeps_a_table() &&
                      (!is_following || std::chrono::steady_clock::now() >= next_check_);
  // A job should fail at its start, not at its first row.
  if (!output_ && (has_work() || is_following || checks)) open(transaction, state);
  if (!has_work()) {
    if (!checks) return false;
    output_->check_rows();
    next_check_ = std::chrono::steady_clock::now() + kBetweenChecks;
    return false;
  }
  transaction.prepare_to_write();

  const store::ObjectPtr sink = transaction.get(id_);
  const bool is_repeated = state.shipment && state.begun && output_->repeats_deliveries();
  if (!is_repeated && (!state.shipment || state.shipment->sent == 0)) {
    state.shipment = next_shipment(transaction, *sink, state.layout);
    is_last_shipment_ = state.shipment->kind != Shipment::Kind::kTakeBack;
    owed_.reset();
  }
  if (!owed_) owed_.emplace(transaction, *sink, *state.shipment);
  if (const std::string key = owed_->repeated_key(); !key.empty()) {
    host_.warn("the sink " + settings_.name + " has several rows for the key " + key +
               ", and its output holds only one of them; give it a key that is unique, or weights = true");
  }
  const std::uint64_t rows =
      std::min(sizes().delivery_rows, sizes().delivery_bytes / owed_->row_bytes(transaction));
  if (!is_repeated) state.begun = state.shipment->sent + std::max<std::uint64_t>(1, rows >> failures);
  // These take any number of rows, and their readers must not see part of a change.
  if (settings_.format == connectors::OutputFormat::kParquet || settings_.keeps_a_table())
    state.begun = INT64_MAX;
  connectors::Output::Columns columns = owed_->columns();
  columns.is_repeated = is_repeated;
  if (auto announced = output_->begin(columns)) {
    state.bookmark = std::move(*announced);
    state.save(transaction, id_);
  }
  return true;
}

void SinkWriter::open(store::Transaction& transaction, SinkState& state) {
  if (connector_.home != transaction.storage().project().home()) {
    throw InputError(
        "this store is a copy of " + connector_.home + ", whose sink writes to " +
        connectors::shown_path(connector_.uri) +
        "; give this sink another place, or remove that store, wherever it is now, if this one takes over");
  }
  // Opening cuts a file back and fences a producer, which only the store's one writer may do.
  transaction.prepare_to_write();
  output_ = connectors::open_output(settings_, state.bookmark, host_.surroundings());
  const std::optional<std::string> after = output_->has_arrived();
  // Its table may not have been there when the sink was defined.
  if (settings_.keeps_a_table()) refuse_loop(host_, transaction, *transaction.get(id_)->definition);
  // Without a shipment, all rows have been owed again since.
  if (!after || !state.shipment) return;
  owed_.emplace(transaction, *transaction.get(id_), state.shipment.value());
  const std::uint64_t rows = owed_->read(transaction, state.begun.value(), [](duckdb::DataChunk&, bool) {});
  settle(transaction, state, *after, rows);
}

void SinkWriter::settle(store::Transaction& transaction, SinkState& state, std::string bookmark,
                        std::uint64_t rows) {
  if (!settings_.replaces_all) rows += state.rows_written;
  state = {std::move(bookmark), true, owed_->shipment(), std::nullopt, state.layout, rows};
  if (owed_->is_done()) {
    owed_->finish(transaction);
    owed_.reset();
    const Shipment done = *std::exchange(state.shipment, std::nullopt);
    state.layout = done.layout;
    // All rows are owed again, even if the input has none that are new.
    state.has_started = done.kind != Shipment::Kind::kTakeBack;
  }
  state.save(transaction, id_);
  transaction.edit_progress(id_, [](store::Progress& progress) { progress.error.clear(); });
}

void SinkWriter::commit(const std::function<void(store::Transaction&)>& body) {
  std::exception_ptr thrown;
  try {
    host_.transact([&](store::Transaction& transaction) {
      try {
        body(transaction);
      } catch (const InputError&) {
        thrown = std::current_exception();
        throw;
      }
    });
  } catch (const InputError&) {
    if (thrown) std::rethrow_exception(thrown);
    throw;
  }
}

}  // namespace deltaic::streams
