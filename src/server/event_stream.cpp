#include "server/event_stream.hpp"

#include "connectors/formats/formatter.hpp"
#include "connectors/formats/strict_json.hpp"
#include "deltaic/subscription.hpp"
#include "server/json.hpp"
#include "server/page_data.hpp"
#include "zset/plain_rows.hpp"

namespace deltaic::server {
namespace {

constexpr std::chrono::seconds kLongestSilence{2};
constexpr std::size_t kBytesInAWrite = 64 << 10;

}  // namespace

void EventStream::send_changes(subscriptions::Feed& feed, duckdb::DatabaseInstance& duckdb,
                               std::uint64_t most_rows, const std::string& id_ending) {
  const duckdb::Connection settings(duckdb);
  std::vector<std::string> names;
  std::ranges::transform(feed.definition().columns, std::back_inserter(names), &store::Column::name);
  names.emplace_back("_weight");
  const auto formatter = connectors::ndjson_formatter(*settings.context, names);
  std::uint64_t count = 0;
  bool is_open = false;
  std::string lines;
  out_ = "retry: 1000\n\n";
  try {
    for (;;) {
      const std::optional<subscriptions::Feed::Piece> piece = feed.next();
      if (!piece) {
        wait(feed.bell());
        continue;
      }
      const std::string version = std::to_string(piece->version);
      if (!std::exchange(is_open, piece->rows.has_value()))
        out_ += "data: {\"version\":" + version + ",\"full\":" + (piece->is_full ? "true" : "false") +
                ",\"rows\":[";
      if (!piece->rows) {
        out_ += "],\"count\":" + std::to_string(std::exchange(count, 0)) + "}\nid: " + version + id_ending +
                "\n\n";
      } else if (count >= most_rows) {
        count += piece->rows->size();
      } else {
        lines.clear();
        formatter->append(*with_weights(*piece->rows), lines);
        for (std::size_t start = 0, end = 0; (end = lines.find('\n', start)) != std::string::npos;
             start = end + 1, ++count) {
          if (count < most_rows)
            connectors::append_strict_json(std::string_view(lines).substr(start, end - start),
                                           out_ += count > 0 ? ",\ndata: " : "");
        }
      }
      if (out_.size() >= kBytesInAWrite) flush();
    }
  } catch (const ResumeError& error) {
    out_ += "event: refused\ndata: " + Json(error.what()).text + "\n\n";
    flush();
  }
}

void EventStream::send_overviews(ServedStore& store) {
  using SteadyClock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kLeastBetween{200};
  const subscriptions::Bell bell;
  const std::shared_ptr<database::Database> database = store.database();
  const subscriptions::CommitWatch::Listener listener(database, 0, bell);
  Overview overview(database);
  out_ = "retry: 1000\n\n";
  for (std::string sent; !listener.has_lost_store(); wait(bell)) {
    bell.clear();
    const auto start = SteadyClock::now();
    if (std::string now = overview.json(); now != sent) out_ += "data: " + (sent = std::move(now)) + "\n\n";
    // A writer that never rests must not make the page a load on the server.
    const auto rest = std::max<SteadyClock::duration>(kLeastBetween, 10 * (SteadyClock::now() - start));
    out_ += "event: alive\ndata:\n\n";
    flush();
    stopping_.wait(std::min<SteadyClock::duration>(rest, kLongestSilence));
  }
}

void EventStream::flush() {
  if (stopping_.wait(std::chrono::seconds(0)) || (!out_.empty() && !write_(out_)))
    throw Interrupted("the stream has ended");
  out_.clear();
}

void EventStream::wait(const subscriptions::Bell& bell) {
  flush();
  if (!bell.wait(kLongestSilence, stopping_.descriptor())) out_ += ":\n\n";
}

}  // namespace deltaic::server
