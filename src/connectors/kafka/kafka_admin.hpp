#pragma once

#include <chrono>

#include "connectors/contract/surroundings.hpp"
#include "connectors/kafka/kafka_client.hpp"

namespace deltaic::connectors {

/// Asks a cluster about its topics. Until it has had a first answer, it gives up within seconds. After that
/// it waits out any outage.
class KafkaAdmin {
 public:
  struct Topic {
    /// A topic that is created again gets another. Where brokers give topics none, it is `cluster`.
    std::string id;
    std::size_t partitions = 0;
    std::string cluster;

    bool has_own_id() const { return id != cluster; }
    /// Whether nothing shows that an id of earlier was another topic's.
    bool may_be(const std::string& earlier) const;
  };
  struct Configuration {
    bool is_compacted = false;
    /// Records go by age or size.
    bool expires = false;
    /// Someone chose for this very topic how long it keeps records, in place of the cluster's defaults.
    bool has_own_retention = false;
    /// For how long compaction leaves a tombstone.
    std::int64_t tombstone_milliseconds = 0;
    std::int64_t largest_batch = 0;
  };
  enum class Offset : std::uint8_t {
    kFirst,
    /// The end for a reader of committed records, which is before any open transaction.
    kStableEnd,
    kEnd,
  };

  KafkaAdmin(const KafkaAddress& address, const Settings& user, const Surroundings& surroundings);

  std::optional<Topic> describe(const std::string& topic);
  /// One for each partition.
  std::vector<std::int64_t> offsets(const std::string& topic, std::size_t partitions, Offset which);
  /// Without `partitions`, as many as the cluster gives by default. A topic that exists is left as it is.
  Topic create(const std::string& topic, std::optional<int> partitions, const Settings& configuration = {});

  /// None if the cluster does not tell, as to a client without that right.
  std::optional<Configuration> configuration(const std::string& topic);
  /// Changes only these settings. Returns why the cluster refuses, or empty.
  std::string configure(const std::string& topic, const Settings& settings);

  /// Calls `attempt` until it returns no error. One that no waiting can mend is an `InputError`.
  void insist(const std::string& action, const std::function<rd_kafka_resp_err_t()>& attempt);
  /// Gives up within seconds again.
  void start_afresh() { has_answered_ = false; }
  void be_patient() { has_answered_ = true; }

 private:
  using Event = KafkaPtr<rd_kafka_event_t, rd_kafka_event_destroy>;
  using Options = KafkaPtr<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy>;
  Options options_for(rd_kafka_admin_op_t operation) const;
  Event answer() const;

  KafkaAddress address_;
  const Surroundings& surroundings_;
  KafkaClient client_;
  KafkaQueue answers_;
  bool has_answered_ = false;
};

/// Whether trying again cannot help.
bool is_lasting(rd_kafka_resp_err_t error);
/// Whether a consumer can pass over this: it is no record, end of a partition or lost offset. One that lasts
/// is an `InputError`.
bool is_passing_trouble(const std::string& topic, const rd_kafka_message_t& message);

}  // namespace deltaic::connectors
