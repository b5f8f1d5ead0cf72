#pragma once

#include <librdkafka/rdkafka.h>

#include <mutex>

#include "connectors/contract/settings.hpp"
#include "connectors/contract/uri.hpp"

namespace deltaic::connectors {

template <auto kDestroy>
struct KafkaDeleter {
  void operator()(auto* object) const { kDestroy(object); }
};
template <class T, auto kDestroy>
using KafkaPtr = std::unique_ptr<T, KafkaDeleter<kDestroy>>;
using PartitionList = KafkaPtr<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;
using KafkaQueue = KafkaPtr<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using KafkaError = KafkaPtr<rd_kafka_error_t, rd_kafka_error_destroy>;
using KafkaMessage = KafkaPtr<rd_kafka_message_t, rd_kafka_message_destroy>;

inline std::string_view key_of(const rd_kafka_message_t& message) {
  return {static_cast<const char*>(message.key), message.key_len};
}
inline std::string_view value_of(const rd_kafka_message_t& message) {
  return {static_cast<const char*>(message.payload), message.len};
}

/// One handle of librdkafka, which prints nothing. A setting that it refuses is an `InputError`.
class KafkaClient {
 public:
  /// The user's settings come after `defaults`, and may not name one of `fixed`.
  KafkaClient(rd_kafka_type_t type, const KafkaAddress& address, const Settings& user, Settings defaults = {},
              const Settings& fixed = {});
  KafkaClient(const KafkaClient&) = delete;
  KafkaClient& operator=(const KafkaClient&) = delete;
  ~KafkaClient();

  /// Reads committed records only, from offsets that it is given, and reports the end of each partition.
  /// What it fetches ahead is shared among this many queues.
  static std::unique_ptr<KafkaClient> consumer(const KafkaAddress& address, const Settings& user,
                                               std::size_t queues = 1);
  struct Start {
    std::int64_t offset = 0;
    /// If not negative, the log must have reached the offset under the leader of this epoch.
    std::int32_t epoch = -1;
  };
  /// Adds partitions to those that a consumer reads.
  void assign(const std::string& topic, const std::map<std::size_t, Start>& starts) const;
  void unassign(const std::string& topic, std::size_t partition) const;

  rd_kafka_t* get() const { return handle_; }
  /// The last failure that it logged, without any secret, or empty.
  std::string last_failure() const;
  /// Of the first message that could not be delivered.
  rd_kafka_resp_err_t delivery_failure() const { return delivery_failure_; }

 private:
  std::string without_secrets(std::string text) const;

  /// The values from the environment, each with the text that names it.
  Settings secrets_;
  mutable std::mutex mutex_;
  std::string last_failure_;
  rd_kafka_resp_err_t delivery_failure_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  rd_kafka_t* handle_ = nullptr;
};

}  // namespace deltaic::connectors
