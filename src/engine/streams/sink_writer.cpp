#include "engine/streams/sink_writer.hpp"

#include "base/sizes.hpp"
#include "engine/streams/connections.hpp"
#include "engine/streams/sinks.hpp"
#include "store/record.hpp"

namespace deltaic::engine {
namespace {

constexpr int kMostAttempts = 10;

}  // namespace

SinkWriter::State SinkWriter::State::of(const store::Object& sink) {
  store::RecordReader in(sink.progress.bookmark);
  State state{in.text(), in.flag()};
  if (in.flag()) state.begun = {in.number(), static_cast<store::RowId>(in.number())};
  return state;
}

void SinkWriter::State::save(store::Transaction& transaction, store::ObjectId sink) const {
  store::RecordWriter out;
  out.bytes(bookmark);
  out.number(has_started ? 1 : 0);
  out.number(begun ? 1 : 0);
  out.number(begun ? begun->changed_rows : 0);
  out.number(begun ? static_cast<std::uint64_t>(begun->next_row_id) : 0);
  transaction.edit_progress(sink, [&](store::Progress& progress) {
    progress.bookmark = out.finish();
    progress.error.clear();
  });
}

SinkWriter::SinkWriter(Session& session, const store::Object& sink)
    : session_(session),
      id_(sink.id),
      connector_(sink.definition->options.connector.value()),
      settings_(connectors::SinkSettings::of(*sink.definition)) {}

std::uint64_t SinkWriter::feed() {
  bool& is_recovering = session_.connections().surroundings().is_recovering;
  std::uint64_t rows = 0;
  for (int failures = 0; !is_closed_;) {
    try {
      is_recovering = failures > 0;
      const std::optional<std::uint64_t> delivered = deliver();
      if (!delivered) break;
      rows += *delivered;
      failures = 0;
    } catch (const connectors::OutputClosed&) {
      is_closed_ = true;
    } catch (const connectors::UncertainDelivery& failure) {
      output_.reset();
      if (++failures == kMostAttempts) throw;
      session_.warn(std::string(failure.what()) + "; finding out what arrived");
    } catch (...) {
      output_.reset();
      throw;
    }
  }
  return rows;
}

std::optional<std::uint64_t> SinkWriter::deliver() {
  State state;
  std::optional<store::Position> stop;
  commit([&](store::Transaction& transaction) {
    state = State::of(*transaction.get(id_));
    const auto has_work = [&] {
      const store::ObjectPtr sink = transaction.get(id_);
      const store::InputCursor& cursor = sink->progress.cursors.front();
      return !state.has_started || state.begun || !sink->progress.error.empty() ||
             transaction.get(cursor.input)->has_moved_since(cursor);
    };
    // A job should fail at its start, not at its first row.
    if (!output_ && (has_work() || session_.connections().surroundings().is_following))
      open(transaction, state);
    if (!has_work()) return;
    transaction.prepare_to_write();
    const OwedRows owed(transaction, *transaction.get(id_));
    stop = owed.stop_after(sizes().delivery_rows);
    if (auto announced = output_->begin(owed.names(), owed.key()))
      State{std::move(*announced), state.has_started, stop}.save(transaction, id_);
  });
  if (!stop) return std::nullopt;

  std::uint64_t rows = 0;
  commit([&](store::Transaction& transaction) {
    const auto start = std::chrono::steady_clock::now();
    rows =
        OwedRows(transaction, *transaction.get(id_)).read(*stop, [&](duckdb::DataChunk& chunk, bool deletes) {
          output_->write(chunk, deletes);
        });
    State{output_->finish(), true}.save(transaction, id_);
    move_cursor(transaction, id_, *stop);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (rows > 0)
      session_.log_refresh(
          {settings_.name, to_string(Strategy::kIncremental), "", rows, rows, elapsed.count()});
  });
  return rows;
}

void SinkWriter::open(store::Transaction& transaction, State& state) {
  // Opening cuts a file back and fences a producer, which only the store's one writer may do.
  transaction.prepare_to_write();
  output_ = connectors::open_output(settings_, state.bookmark, session_.connections().surroundings());
  const std::optional<std::string> after = output_->has_arrived();
  if (!after) return;
  move_cursor(transaction, id_, state.begun.value());
  state = {*after, true};
  state.save(transaction, id_);
}

void SinkWriter::commit(const std::function<void(store::Transaction&)>& body) {
  std::exception_ptr thrown;
  try {
    session_.run(Session::Intent::kMayWrite, [&](store::Transaction& transaction) {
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

}  // namespace deltaic::engine
