#include "connectors/kafka/kafka_admin.hpp"

#include <thread>

#include "deltaic/error.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::chrono::seconds kPatienceAtStart{5};
constexpr int kRequestMilliseconds = 2500;
/// What a broker before Kafka 2.8 gives every topic. A bookmark of format 1 may have it.
constexpr std::string_view kNoTopicId = "AAAAAAAAAAAAAAAAAAAAAA";

using ConfigResource = KafkaPtr<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy>;

Settings without_transactions(Settings settings) {
  settings.erase("transactional.id");
  return settings;
}

/// Whether the cluster will never answer such a request from this client.
bool is_denied(rd_kafka_resp_err_t error) {
  return is_lasting(error) || error == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE ||
         error == RD_KAFKA_RESP_ERR_INVALID_REQUEST;
}

KafkaAdmin::Configuration read_configuration(const rd_kafka_ConfigResource_t& resource) {
  KafkaAdmin::Configuration found{.tombstone_milliseconds = 86'400'000, .largest_batch = INT32_MAX};
  bool deletes = true;
  bool has_limit = false;
  std::size_t count = 0;
  const auto** entries = rd_kafka_ConfigResource_configs(&resource, &count);
  for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
    const std::string_view name = rd_kafka_ConfigEntry_name(entry);
    const char* value = rd_kafka_ConfigEntry_value(entry);
    if (value == nullptr) continue;
    const std::int64_t number = std::strtoll(value, nullptr, 10);
    const bool is_limit = (name == "retention.ms" || name == "retention.bytes") && number >= 0;
    has_limit |= is_limit;
    if (name == "delete.retention.ms") found.tombstone_milliseconds = number;
    if (name == "max.message.bytes") found.largest_batch = number;
    if (name == "cleanup.policy") {
      found.is_compacted = std::string_view(value).find("compact") != std::string_view::npos;
      deletes = std::string_view(value).find("delete") != std::string_view::npos;
    }
    if (rd_kafka_ConfigEntry_source(entry) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG)
      found.has_own_retention |= is_limit || name == "cleanup.policy";
  }
  found.expires = deletes && has_limit;
  return found;
}

}  // namespace

bool KafkaAdmin::Topic::may_be(const std::string& earlier) const {
  return earlier == id || earlier == cluster || earlier == kNoTopicId;
}

bool is_passing_trouble(const std::string& topic, const rd_kafka_message_t& message) {
  if (is_lasting(message.err)) {
    throw InputError("cannot read " + topic + " partition " + std::to_string(message.partition) + ": " +
                     rd_kafka_message_errstr(&message));
  }
  return message.err != RD_KAFKA_RESP_ERR_NO_ERROR && message.err != RD_KAFKA_RESP_ERR__PARTITION_EOF &&
         message.err != RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET;
}

bool is_lasting(rd_kafka_resp_err_t error) {
  constexpr std::array kLasting{RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
                                RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED,
                                RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED,
                                RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
                                RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE,
                                RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE,
                                RD_KAFKA_RESP_ERR_INVALID_RECORD,
                                RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION,
                                RD_KAFKA_RESP_ERR_POLICY_VIOLATION,
                                RD_KAFKA_RESP_ERR_INVALID_CONFIG,
                                RD_KAFKA_RESP_ERR_INVALID_REPLICATION_FACTOR,
                                RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT,
                                RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION,
                                RD_KAFKA_RESP_ERR__BAD_COMPRESSION,
                                RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED,
                                RD_KAFKA_RESP_ERR__BAD_MSG,
                                RD_KAFKA_RESP_ERR__FATAL};
  return std::ranges::count(kLasting, error) > 0;
}

KafkaAdmin::KafkaAdmin(const KafkaAddress& address, const Settings& user, const Surroundings& surroundings)
    : address_(address),
      surroundings_(surroundings),
      client_(RD_KAFKA_PRODUCER, address, without_transactions(user)),
      answers_(rd_kafka_queue_new(client_.get())) {}

void KafkaAdmin::insist(const std::string& action, const std::function<rd_kafka_resp_err_t()>& attempt) {
  const auto start = std::chrono::steady_clock::now();
  for (bool has_warned = false;;) {
    const rd_kafka_resp_err_t error = attempt();
    rd_kafka_poll(client_.get(), 0);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) break;
    const bool has_waited = std::chrono::steady_clock::now() - start >= kPatienceAtStart;
    const std::string logged = is_lasting(error) ? "" : client_.last_failure();
    const std::string failure = "cannot " + action + " at " + address_.brokers + ": " +
                                (logged.empty() ? rd_kafka_err2str(error) : logged);
    if (is_lasting(error) || (has_waited && !has_answered_)) throw InputError(failure);
    if (has_waited && !std::exchange(has_warned, true)) surroundings_.note_outage(failure);
    surroundings_.check_stop();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  has_answered_ = true;
}

KafkaAdmin::Options KafkaAdmin::options_for(rd_kafka_admin_op_t operation) const {
  Options options(rd_kafka_AdminOptions_new(client_.get(), operation));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kRequestMilliseconds, nullptr, 0);
  return options;
}

KafkaAdmin::Event KafkaAdmin::answer() const {
  // Every request is answered, if only by its timeout.
  Event event;
  while (!event) event.reset(rd_kafka_queue_poll(answers_.get(), kRequestMilliseconds));
  return event;
}

std::optional<KafkaAdmin::Topic> KafkaAdmin::describe(const std::string& topic) {
  std::optional<Topic> found;
  insist("find the topic " + topic, [&] {
    const char* name = topic.c_str();
    const KafkaPtr<rd_kafka_TopicCollection_t, rd_kafka_TopicCollection_destroy> topics(
        rd_kafka_TopicCollection_of_topic_names(&name, 1));
    rd_kafka_DescribeTopics(client_.get(), topics.get(), options_for(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS).get(),
                            answers_.get());
    const Event event = answer();
    if (const auto error = rd_kafka_event_error(event.get())) return error;
    std::size_t count = 0;
    const auto** described =
        rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event.get()), &count);
    if (count != 1) return RD_KAFKA_RESP_ERR__PARTIAL;
    if (const auto error = rd_kafka_error_code(rd_kafka_TopicDescription_error(*described)))
      return error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? RD_KAFKA_RESP_ERR_NO_ERROR : error;
    rd_kafka_TopicDescription_partitions(*described, &count);
    found = {rd_kafka_Uuid_base64str(rd_kafka_TopicDescription_topic_id(*described)), count, "cluster "};
    if (char* cluster = rd_kafka_clusterid(client_.get(), kRequestMilliseconds)) {
      found->cluster += cluster;
      rd_kafka_mem_free(client_.get(), cluster);
    }
    if (found->id == kNoTopicId) found->id = found->cluster;
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  });
  return found;
}

std::vector<std::int64_t> KafkaAdmin::offsets(const std::string& topic, std::size_t partitions,
                                              Offset which) {
  std::vector<std::int64_t> found(partitions);
  const PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(partitions)));
  for (std::size_t i = 0; i < partitions; ++i) {
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), static_cast<std::int32_t>(i))->offset =
        which == Offset::kFirst ? RD_KAFKA_OFFSET_SPEC_EARLIEST : RD_KAFKA_OFFSET_SPEC_LATEST;
  }
  const Options options = options_for(RD_KAFKA_ADMIN_OP_LISTOFFSETS);
  const KafkaError unused(rd_kafka_AdminOptions_set_isolation_level(
      options.get(), which == Offset::kStableEnd ? RD_KAFKA_ISOLATION_LEVEL_READ_COMMITTED
                                                 : RD_KAFKA_ISOLATION_LEVEL_READ_UNCOMMITTED));
  const auto attempt = [&] {
    rd_kafka_ListOffsets(client_.get(), list.get(), options.get(), answers_.get());
    const Event event = answer();
    if (const auto error = rd_kafka_event_error(event.get())) return error;
    std::size_t count = 0;
    const auto** results =
        rd_kafka_ListOffsets_result_infos(rd_kafka_event_ListOffsets_result(event.get()), &count);
    for (const auto* result : std::span(results, count)) {
      const rd_kafka_topic_partition_t& partition = *rd_kafka_ListOffsetsResultInfo_topic_partition(result);
      if (partition.err != RD_KAFKA_RESP_ERR_NO_ERROR) return partition.err;
      found.at(partition.partition) = partition.offset;
    }
    return count == partitions ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR__PARTIAL;
  };
  insist("find the offsets of " + topic, [&] {
    const rd_kafka_resp_err_t error = attempt();
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return error;
    const auto now = describe(topic);
    if (!now || now->partitions < partitions) throw InputError("the topic " + topic + " has been deleted");
    return error;
  });
  return found;
}

KafkaAdmin::Topic KafkaAdmin::create(const std::string& topic, std::optional<int> partitions,
                                     const Settings& configuration) {
  std::optional<Topic> found = describe(topic);
  if (found) return *found;
  const KafkaPtr<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> wanted(
      rd_kafka_NewTopic_new(topic.c_str(), partitions.value_or(-1), -1, nullptr, 0));
  for (const auto& [name, value] : configuration)
    rd_kafka_NewTopic_set_config(wanted.get(), name.c_str(), value.c_str());
  insist("create the topic " + topic, [&] {
    rd_kafka_NewTopic_t* request = wanted.get();
    rd_kafka_CreateTopics(client_.get(), &request, 1, options_for(RD_KAFKA_ADMIN_OP_CREATETOPICS).get(),
                          answers_.get());
    const Event event = answer();
    if (const auto error = rd_kafka_event_error(event.get())) return error;
    std::size_t count = 0;
    const auto error = rd_kafka_topic_result_error(
        *rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(event.get()), &count));
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR && error != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) return error;
    found = describe(topic);
    return found ? RD_KAFKA_RESP_ERR_NO_ERROR : RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
  });
  return found.value();
}

std::optional<KafkaAdmin::Configuration> KafkaAdmin::configuration(const std::string& topic) {
  std::optional<Configuration> found;
  const ConfigResource resource(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
  insist("find the settings of " + topic, [&] {
    rd_kafka_ConfigResource_t* request = resource.get();
    rd_kafka_DescribeConfigs(client_.get(), &request, 1, options_for(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS).get(),
                             answers_.get());
    const Event event = answer();
    rd_kafka_resp_err_t error = rd_kafka_event_error(event.get());
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
      std::size_t count = 0;
      const auto** described = rd_kafka_DescribeConfigs_result_resources(
          rd_kafka_event_DescribeConfigs_result(event.get()), &count);
      error = count == 1 ? rd_kafka_ConfigResource_error(*described) : RD_KAFKA_RESP_ERR__PARTIAL;
      if (error == RD_KAFKA_RESP_ERR_NO_ERROR) found = read_configuration(**described);
    }
    if (error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && !describe(topic))
      throw InputError("the topic " + topic + " has been deleted");
    return is_denied(error) ? RD_KAFKA_RESP_ERR_NO_ERROR : error;
  });
  return found;
}

std::string KafkaAdmin::configure(const std::string& topic, const Settings& settings) {
  const ConfigResource resource(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
  for (const auto& [name, value] : settings) {
    const KafkaError unused(rd_kafka_ConfigResource_add_incremental_config(
        resource.get(), name.c_str(), RD_KAFKA_ALTER_CONFIG_OP_TYPE_SET, value.c_str()));
  }
  rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
  insist("change the settings of " + topic, [&] {
    rd_kafka_ConfigResource_t* request = resource.get();
    rd_kafka_IncrementalAlterConfigs(client_.get(), &request, 1,
                                     options_for(RD_KAFKA_ADMIN_OP_INCREMENTALALTERCONFIGS).get(),
                                     answers_.get());
    const Event event = answer();
    error = rd_kafka_event_error(event.get());
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
      std::size_t count = 0;
      const auto** altered = rd_kafka_IncrementalAlterConfigs_result_resources(
          rd_kafka_event_IncrementalAlterConfigs_result(event.get()), &count);
      error = count == 1 ? rd_kafka_ConfigResource_error(*altered) : RD_KAFKA_RESP_ERR__PARTIAL;
    }
    if (error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART && !describe(topic))
      throw InputError("the topic " + topic + " has been deleted");
    return is_denied(error) ? RD_KAFKA_RESP_ERR_NO_ERROR : error;
  });
  return error == RD_KAFKA_RESP_ERR_NO_ERROR ? "" : rd_kafka_err2str(error);
}

}  // namespace deltaic::connectors
