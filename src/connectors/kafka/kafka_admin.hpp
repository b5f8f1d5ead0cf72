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
    /// A topic that is created again gets another.
    std::string id;
    std::size_t partitions = 0;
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

}  // namespace deltaic::connectors
