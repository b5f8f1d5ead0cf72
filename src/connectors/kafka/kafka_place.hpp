// How far a topic has been read, and what can show that its log is still the one that was read.
#pragma once

#include "connectors/contract/surroundings.hpp"
#include "connectors/kafka/kafka_client.hpp"

namespace deltaic::connectors {

/// Enough of a record to know it again.
struct Landmark {
  std::int64_t offset = 0;
  /// That of the leader which wrote it; negative if the broker does not tell.
  std::int32_t epoch = -1;
  std::uint64_t digest = 0;

  static std::uint64_t digest_of(std::int64_t timestamp, std::string_view key, std::string_view value);
};

struct PartitionPlace {
  std::int64_t next = 0;
  /// Where reading began.
  std::int64_t first = 0;
  /// How many records have been read. Format 1 has neither this nor the last of them.
  std::optional<std::uint64_t> records;
  std::optional<Landmark> last;
};

/// The bookmark of a source.
struct TopicPlace {
  /// Empty before the first look.
  std::string topic_id;
  std::vector<PartitionPlace> partitions;
  /// Reading has gone on in a log that lacks some of what was read.
  bool has_left_records = false;
  /// By the wall clock: no tombstone that is yet to be read had taken effect in the log before this.
  store::Time fresh_at = 0;

  static TopicPlace decode(const std::string& bookmark);
  std::string encode() const;
};

/// Looks at single records of a topic.
class KafkaProbe {
 public:
  struct Finding {
    /// The first record from the offset on, if there is any.
    std::optional<Landmark> record;
    /// The log does not have that offset, or did not reach it in that epoch.
    bool is_refused = false;
  };

  /// `on_silence` is called each second without an answer.
  KafkaProbe(const KafkaAddress& address, const Settings& user, const Surroundings& surroundings,
             std::function<void()> on_silence);

  /// By partition. Each offset must be before its partition's stable end. librdkafka has the broker check
  /// the epochs only in a probe's first call.
  std::map<std::size_t, Finding> find(const std::map<std::size_t, KafkaClient::Start>& starts);

 private:
  std::string topic_;
  const Surroundings& surroundings_;
  std::function<void()> on_silence_;
  std::unique_ptr<KafkaClient> consumer_;
};

}  // namespace deltaic::connectors
