#include "connectors/kafka/kafka_place.hpp"

#include "base/hash.hpp"
#include "connectors/kafka/kafka_admin.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {

std::uint64_t Landmark::digest_of(std::int64_t timestamp, std::string_view key, std::string_view value) {
  store::RecordWriter parts;
  for (const std::uint64_t part : {static_cast<std::uint64_t>(timestamp), hash64(key), hash64(value)})
    parts.number(part);
  return hash64(parts.finish());
}

TopicPlace TopicPlace::decode(const std::string& bookmark) {
  const auto read_partition = [](store::RecordReader& in) {
    PartitionPlace place{static_cast<std::int64_t>(in.number()), static_cast<std::int64_t>(in.number()),
                         in.optional_number()};
    if (const auto offset = in.optional_number())
      place.last = {static_cast<std::int64_t>(*offset), static_cast<std::int32_t>(in.number()), in.number()};
    return place;
  };
  store::RecordReader in(bookmark);
  return {in.text(), in.list(read_partition), in.flag(), static_cast<store::Time>(in.number())};
}

std::string TopicPlace::encode() const {
  store::RecordWriter out;
  out.bytes(topic_id);
  out.list(partitions, [](store::RecordWriter& item, const PartitionPlace& place) {
    item.number(place.next);
    item.number(place.first);
    item.optional_number(place.records);
    if (!place.last) return;
    item.optional_number(place.last->offset);
    item.number(static_cast<std::uint32_t>(place.last->epoch));
    item.number(place.last->digest);
  });
  out.number(has_left_records ? 1 : 0);
  out.number(fresh_at);
  return out.finish();
}

KafkaProbe::KafkaProbe(const KafkaAddress& address, const Settings& user, const Surroundings& surroundings,
                       std::function<void()> on_silence)
    : topic_(address.topic),
      surroundings_(surroundings),
      on_silence_(std::move(on_silence)),
      consumer_(KafkaClient::consumer(address, user)) {}

std::map<std::size_t, KafkaProbe::Finding> KafkaProbe::find(
    const std::map<std::size_t, KafkaClient::Start>& starts) {
  std::map<std::size_t, Finding> found;
  consumer_->assign(topic_, starts);
  while (found.size() < starts.size()) {
    surroundings_.check_stop();
    const KafkaMessage message(rd_kafka_consumer_poll(consumer_->get(), 1000));
    if (!message) on_silence_();
    if (!message || is_passing_trouble(topic_, *message)) continue;
    Finding finding{.is_refused = message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET};
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) {
      finding.record = {message->offset, rd_kafka_message_leader_epoch(message.get()),
                        Landmark::digest_of(rd_kafka_message_timestamp(message.get(), nullptr),
                                            key_of(*message), value_of(*message))};
    }
    const auto partition = static_cast<std::size_t>(message->partition);
    if (starts.contains(partition) && found.emplace(partition, finding).second)
      consumer_->unassign(topic_, partition);
  }
  return found;
}

}  // namespace deltaic::connectors
