#include "streams/sinks/sink_state.hpp"

#include "store/files/record.hpp"

namespace deltaic::streams {

SinkState SinkState::of(const store::Transaction& transaction, const store::Object& sink) {
  store::RecordReader in(sink.progress.bookmark);
  SinkState state{in.text(), in.flag()};
  const bool has_shipment = in.flag();
  const store::Position stop{in.number(), static_cast<store::RowId>(in.number())};
  const std::optional<std::uint64_t> kind = in.optional_number();
  if (kind) state.shipment = {static_cast<Shipment::Kind>(*kind), stop, in.number(), in.number()};
  state.begun = in.optional_number();
  state.layout = in.optional_number();
  state.rows_written = in.number();
  if (has_shipment && !kind) {
    // In format 1 each shipment is one delivery.
    const store::ObjectPtr input = transaction.get(sink.definition->dependencies.front());
    state.shipment = {input->kind().is_append_only() ? Shipment::Kind::kNewRows : Shipment::Kind::kNetted,
                      stop, input->contents.layouts->size() - 1};
    state.begun = INT64_MAX;
  }
  return state;
}

void SinkState::save(store::Transaction& transaction, store::ObjectId sink) const {
  store::RecordWriter out;
  out.bytes(bookmark);
  out.number(has_started ? 1 : 0);
  out.number(shipment ? 1 : 0);
  out.number(shipment ? shipment->stop.changed_rows : 0);
  out.number(shipment ? static_cast<std::uint64_t>(shipment->stop.next_row_id) : 0);
  out.optional_number(shipment ? std::optional(static_cast<std::uint64_t>(shipment->kind)) : std::nullopt);
  if (shipment) {
    out.number(shipment->layout);
    out.number(shipment->sent);
  }
  out.optional_number(begun);
  out.optional_number(layout);
  out.number(rows_written);
  transaction.edit_progress(sink, [&](store::Progress& progress) { progress.bookmark = out.finish(); });
}

bool has_written(const store::Object& sink, const SinkState& state) {
  return sink.progress.cursors.front().position != store::Position{} || state.shipment;
}

}  // namespace deltaic::streams
