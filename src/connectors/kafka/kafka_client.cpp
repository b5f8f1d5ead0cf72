#include "connectors/kafka/kafka_client.hpp"

#include "deltaic/error.hpp"

namespace deltaic::connectors {

KafkaClient::KafkaClient(rd_kafka_type_t type, const KafkaAddress& address, const Settings& user,
                         Settings defaults, const Settings& fixed) {
  Settings settings = std::move(defaults);
  settings.insert({{"bootstrap.servers", address.brokers},
                   {"client.id", "deltaic"},
                   {"reconnect.backoff.max.ms", "1000"},
                   {"enable.metrics.push", "false"},
                   {"allow.auto.create.topics", "false"}});
  for (const auto& [name, value] : user) {
    if (fixed.contains(name))
      throw InputError("kafka." + name + " cannot be set, since no record may be lost or doubled");
    const std::string& resolved = settings[name] = resolve_setting("kafka." + name, value);
    if (names_a_variable(value) && !resolved.empty()) secrets_[resolved] = value;
  }
  for (const auto& [name, value] : fixed) settings[name] = value;

  KafkaPtr<rd_kafka_conf_t, rd_kafka_conf_destroy> configuration(rd_kafka_conf_new());
  std::array<char, 512> error{};
  for (const auto& [name, value] : settings) {
    if (rd_kafka_conf_set(configuration.get(), name.c_str(), value.c_str(), error.data(), error.size()) !=
        RD_KAFKA_CONF_OK)
      throw InputError("cannot set kafka." + name + ": " + without_secrets(error.data()));
  }
  rd_kafka_conf_set_opaque(configuration.get(), this);
  rd_kafka_conf_set_log_cb(configuration.get(), [](const rd_kafka_t* handle, int /*level*/,
                                                   const char* facility, const char* text) {
    auto* client = handle != nullptr ? static_cast<KafkaClient*>(rd_kafka_opaque(handle)) : nullptr;
    if (client == nullptr || std::string_view(facility) != "FAIL") return;
    const std::scoped_lock lock(client->mutex_);
    const std::string_view line = text;
    client->last_failure_ = line.substr(line.starts_with('[') ? line.find("]: ") + 3 : 0);
  });
  // Without this, each failure would wait in a queue for a poll.
  rd_kafka_conf_set_error_cb(configuration.get(), [](rd_kafka_t*, int, const char*, void*) {});
  if (type == RD_KAFKA_PRODUCER) {
    rd_kafka_conf_set_dr_msg_cb(
        configuration.get(), [](rd_kafka_t*, const rd_kafka_message_t* message, void* client) {
          rd_kafka_resp_err_t& failure = static_cast<KafkaClient*>(client)->delivery_failure_;
          // A purge only follows from another message's failure, whose report may come later.
          if (failure == RD_KAFKA_RESP_ERR_NO_ERROR && message->err != RD_KAFKA_RESP_ERR__PURGE_QUEUE)
            failure = message->err;
        });
  }
  handle_ = rd_kafka_new(type, configuration.get(), error.data(), error.size());
  if (handle_ == nullptr)
    throw InputError("cannot use " + address.to_string() + ": " + without_secrets(error.data()));
  std::ignore = configuration.release();
}

KafkaClient::~KafkaClient() {
  if (rd_kafka_type(handle_) == RD_KAFKA_PRODUCER)
    rd_kafka_purge(handle_,
                   RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
  rd_kafka_destroy_flags(handle_, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

std::unique_ptr<KafkaClient> KafkaClient::consumer(const KafkaAddress& address, const Settings& user,
                                                   std::size_t queues) {
  // librdkafka wants a group even where none is joined. With its own waits, the end of a log comes half a
  // second late.
  const Settings defaults{{"group.id", "deltaic"},
                          {"fetch.wait.max.ms", "10"},
                          {"fetch.queue.backoff.ms", "5"},
                          {"fetch.error.backoff.ms", "100"},
                          {"queued.max.messages.kbytes", std::to_string(1 + 32767 / queues)},
                          {"fetch.max.bytes", "8388608"}};
  const Settings fixed{{"isolation.level", "read_committed"},
                       {"enable.auto.commit", "false"},
                       {"enable.auto.offset.store", "false"},
                       {"enable.partition.eof", "true"},
                       {"auto.offset.reset", "error"}};
  auto client = std::make_unique<KafkaClient>(RD_KAFKA_CONSUMER, address, user, defaults, fixed);
  rd_kafka_poll_set_consumer(client->get());
  return client;
}

void KafkaClient::assign(const std::string& topic, const std::map<std::size_t, Start>& starts) const {
  const PartitionList list(rd_kafka_topic_partition_list_new(static_cast<int>(starts.size())));
  for (const auto& [partition, start] : starts) {
    rd_kafka_topic_partition_t* added =
        rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), static_cast<std::int32_t>(partition));
    added->offset = start.offset;
    rd_kafka_topic_partition_set_leader_epoch(added, start.epoch);
  }
  if (const KafkaError error{rd_kafka_incremental_assign(handle_, list.get())})
    throw InputError("cannot read the topic " + topic + ": " + rd_kafka_error_string(error.get()));
}

void KafkaClient::unassign(const std::string& topic, std::size_t partition) const {
  const PartitionList list(rd_kafka_topic_partition_list_new(1));
  rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), static_cast<std::int32_t>(partition));
  if (const KafkaError error{rd_kafka_incremental_unassign(handle_, list.get())})
    throw InputError("cannot read the topic " + topic + ": " + rd_kafka_error_string(error.get()));
}

std::string KafkaClient::last_failure() const {
  const std::scoped_lock lock(mutex_);
  return without_secrets(last_failure_);
}

std::string KafkaClient::without_secrets(std::string text) const {
  for (const auto& [secret, name] : secrets_) text = duckdb::StringUtil::Replace(text, secret, name);
  return text;
}

}  // namespace deltaic::connectors
