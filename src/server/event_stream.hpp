// Server-sent events, as the HTML standard has them.
#pragma once

#include "server/served_store.hpp"
#include "subscriptions/feed.hpp"

namespace deltaic::server {

/// One answer that goes on until the client leaves or the server stops. Either throws `Interrupted`.
class EventStream {
 public:
  /// `write` returns whether the client has taken it.
  EventStream(std::function<bool(std::string_view)> write, const subscriptions::Bell& stopping)
      : write_(std::move(write)), stopping_(stopping) {}

  /// An event for each version, whose id is that and `id_ending`. A client drops an event that it gets only
  /// in part, so it misses nothing and gets nothing twice. Of each, at most `most_rows` are sent, and all are
  /// counted.
  void send_changes(subscriptions::Feed& feed, duckdb::DatabaseInstance& duckdb, std::uint64_t most_rows,
                    const std::string& id_ending);
  /// The status page's overview, whenever that changes.
  void send_overviews(ServedStore& store);

 private:
  void flush();
  /// Flushes, and waits for the bell. After a while of silence, it tells the client that it is still there.
  void wait(const subscriptions::Bell& bell);

  std::function<bool(std::string_view)> write_;
  const subscriptions::Bell& stopping_;
  std::string out_;
};

}  // namespace deltaic::server
