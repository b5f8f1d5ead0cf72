#pragma once

#include <chrono>

#include "connectors/contract/output.hpp"
#include "streams/host/host.hpp"
#include "streams/sinks/owed_rows.hpp"
#include "views/view_notes.hpp"

namespace deltaic::streams {

/// Delivers what one sink is owed, exactly once as far as its output allows (see
/// connectors/contract/output.hpp).
class SinkWriter {
 public:
  SinkWriter(Host& host, const store::Object& sink);

  bool serves(const store::Definition& sink) const { return *sink.kind.connector() == connector_; }

  /// Call with the turn, outside any transaction: it commits as it goes. Returns the number of rows.
  std::uint64_t feed();
  /// Whether whoever read its pipe has gone, so that it writes nothing any more.
  bool is_closed() const { return is_closed_; }

 private:
  /// None if there was nothing to deliver. After `failures` it tries a smaller delivery.
  std::optional<std::uint64_t> deliver(int failures);
  /// Announces the next delivery, and returns whether there is one.
  bool begin(store::Transaction& transaction, SinkState& state, int failures);
  void start_over(const connectors::NeedsAllRows& need);
  void open(store::Transaction& transaction, SinkState& state);
  /// Notes that the delivery which was begun has arrived, with so many rows.
  void settle(store::Transaction& transaction, SinkState& state, std::string bookmark, std::uint64_t rows);
  /// As `Host::transact`, but an output's errors keep their class.
  void commit(const std::function<void(store::Transaction&)>& body);

  Host& host_;
  store::ObjectId id_;
  store::Connector connector_;
  connectors::SinkSettings settings_;
  /// The time zone and calendar of its definition, so that a retraction is spelled as its row was.
  views::Settings zone_;
  std::unique_ptr<connectors::Output> output_;
  /// Of the shipment that is under way in this call of `feed`.
  std::optional<OwedRows> owed_;
  /// Whether that shipment ends at a state that the input had during this call.
  bool is_last_shipment_ = false;
  bool is_closed_ = false;
  /// When a job that follows next looks at a connector's table, if it has nothing to write.
  std::chrono::steady_clock::time_point next_check_;
};

}  // namespace deltaic::streams
