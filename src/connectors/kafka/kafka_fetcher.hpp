#pragma once

#include <deque>

#include "connectors/contract/block.hpp"
#include "connectors/kafka/kafka_client.hpp"

namespace deltaic::connectors {

/// Turns a topic's messages into blocks. Those of one partition keep their order.
class KafkaFetcher {
 public:
  enum class Order : std::uint8_t {
    /// Each block has one partition.
    kAsFetched,
    /// The next record is always that of the partition whose own next one has the least timestamp.
    kByTime,
  };
  struct Fetched {
    Block block;
    /// By partition, the offset after it. Offsets have gaps, also at the end of a log.
    std::map<std::size_t, std::int64_t> ends;
  };

  /// It reads as many partitions as there are offsets, but for those whose offset is negative.
  KafkaFetcher(const KafkaAddress& address, const Settings& user, std::vector<std::int64_t> offsets,
               Order order);

  /// About this many bytes, or none after a moment's wait. A partition is waited for only up to its offset in
  /// `ends`.
  std::optional<Fetched> next(std::size_t bytes, const std::vector<std::int64_t>& ends);
  /// A partition's log is no longer where it was, so nothing more will come.
  bool has_lost_place() const { return has_lost_place_; }

 private:
  /// One partition's messages, when they are merged.
  struct Lane {
    KafkaQueue queue;
    std::deque<KafkaMessage> waiting;
  };

  /// Records and ends of partitions.
  std::vector<KafkaMessage> take(rd_kafka_queue_t* queue, std::size_t most, bool waits);
  void fetch(std::size_t bytes);
  void merge(std::size_t bytes, const std::vector<std::int64_t>& ends);
  /// Whether the lane now starts with a record before `end`, or has come to that.
  bool fill(std::size_t partition, std::int64_t end, Fetched& fetched);
  void add(const rd_kafka_message_t& message, Fetched& fetched);

  std::string topic_;
  std::vector<std::int64_t> offsets_;
  std::unique_ptr<KafkaClient> consumer_;
  KafkaQueue queue_;
  std::deque<Lane> lanes_;
  std::deque<Fetched> fetched_;
  bool has_lost_place_ = false;
};

}  // namespace deltaic::connectors
