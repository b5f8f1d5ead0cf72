#include "connectors/kafka/kafka_input.hpp"

#include <deque>

#include "connectors/formats/record_walker.hpp"
#include "connectors/kafka/kafka_admin.hpp"
#include "deltaic/error.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kMessagesAtOnce = 2048;
constexpr const char* kHowToGoOn = "; to go on with what the topic has now, set on_lost_offsets = 'earliest'";

/// Its bookmark has the topic's id, and the next offset of each partition.
class KafkaInput final : public Input {
 public:
  KafkaInput(const SourceSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings),
        surroundings_(surroundings),
        address_(kafka_address(settings.uri)),
        admin_(address_, settings.kafka, surroundings) {
    store::RecordReader in(bookmark);
    topic_id_ = in.text();
    partitions_ = in.list(
        [](store::RecordReader& item) { return Partition{static_cast<std::int64_t>(item.number())}; });
    if (settings.format != InputFormat::kCsv) return;
    CsvLayout layout{.delimiter = settings.delimiter.value_or(',')};
    std::ranges::copy_if(settings.declared, std::back_inserter(layout.columns), [](const std::string& name) {
      return std::ranges::count(metadata_columns(), name, &store::Column::name) == 0;
    });
    layout.named_width = layout.columns.size();
    layout_ = std::make_shared<const CsvLayout>(std::move(layout));
  }

  void look() override {
    if (!surroundings_.is_following) admin_.start_afresh();
    const KafkaAdmin::Topic topic = describe();
    if (topic.id != topic_id_ && !topic_id_.empty()) {
      report_loss("the topic " + address_.topic + " was deleted and created again");
      stop_consuming();
      topic_id_.clear();
    }
    if (topic_id_.empty()) {
      topic_id_ = topic.id;
      partitions_.clear();
      for (const std::int64_t first : offsets(topic.partitions, KafkaAdmin::Offset::kFirst))
        partitions_.push_back({first});
    }
    partitions_.resize(std::max(partitions_.size(), topic.partitions));
    if (!consumer_) check_bounds();
    const auto stable = offsets(partitions_.size(), KafkaAdmin::Offset::kStableEnd);
    const auto ends = settings_.idle_timeout ? offsets(partitions_.size(), KafkaAdmin::Offset::kEnd) : stable;
    for (std::size_t i = 0; i < partitions_.size(); ++i)
      std::tie(partitions_[i].stable_end, partitions_[i].end) = std::tie(stable[i], ends[i]);
  }

  std::optional<Block> read(std::size_t bytes) override {
    auto quiet_since = std::chrono::steady_clock::now();
    while (fetched_.empty()) {
      if (backlog().messages == 0) return std::nullopt;
      surroundings_.check_stop();
      fetch(bytes);
      // An outage and a deleted topic both look like silence.
      if (fetched_.empty() && std::chrono::steady_clock::now() - quiet_since > std::chrono::seconds(1)) {
        check_topic();
        quiet_since = std::chrono::steady_clock::now();
      }
    }
    Fetched next = std::move(fetched_.front());
    fetched_.pop_front();
    partitions_[next.block.partition].next = next.end;
    has_read_ = true;
    next.block.pad();
    return std::move(next.block);
  }

  std::string bookmark() override {
    // A consumer reads on at the old offsets of a topic that was created again, without a word.
    if (std::exchange(has_read_, false)) check_topic();
    store::RecordWriter out;
    out.bytes(topic_id_);
    out.list(partitions_,
             [](store::RecordWriter& item, const Partition& partition) { item.number(partition.next); });
    return out.finish();
  }

  Backlog backlog() const override {
    Backlog backlog;
    for (const Partition& partition : partitions_)
      backlog.messages += std::max<std::int64_t>(0, partition.stable_end - partition.next);
    return backlog;
  }
  std::size_t partitions() const override { return partitions_.size(); }
  bool is_drained(std::size_t partition) const override {
    return partitions_[partition].next >= partitions_[partition].end;
  }

 private:
  struct Partition {
    std::int64_t next = 0;
    std::int64_t stable_end = 0;
    std::int64_t end = 0;
  };
  struct Fetched {
    Block block;
    /// The offset after it. Offsets have gaps, also at the end of a log.
    std::int64_t end = 0;
  };

  KafkaAdmin::Topic describe() {
    const auto topic = admin_.describe(address_.topic);
    if (!topic) throw InputError("there is no topic " + address_.topic + " at " + address_.brokers);
    return *topic;
  }

  std::vector<std::int64_t> offsets(std::size_t partitions, KafkaAdmin::Offset which) {
    return admin_.offsets(address_.topic, partitions, which);
  }

  void check_topic() {
    if (describe().id != topic_id_)
      throw InputError("the topic " + address_.topic + " was deleted and created again" + kHowToGoOn);
  }

  void check_bounds() {
    const auto firsts = offsets(partitions_.size(), KafkaAdmin::Offset::kFirst);
    const auto ends = offsets(partitions_.size(), KafkaAdmin::Offset::kEnd);
    for (std::size_t i = 0; i < partitions_.size(); ++i) {
      std::int64_t& next = partitions_[i].next;
      if (next >= firsts[i] && next <= ends[i]) continue;
      report_loss(address_.topic + " partition " + std::to_string(i) +
                  (next < firsts[i] ? " lost the offsets " + std::to_string(next) + " to " +
                                          std::to_string(firsts[i] - 1) + " before they were read"
                                    : " now ends at offset " + std::to_string(ends[i]) +
                                          ", but was read up to " + std::to_string(next)));
      next = std::clamp(next, firsts[i], std::max(firsts[i], ends[i]));
    }
  }

  void report_loss(const std::string& what) const {
    if (!settings_.skips_lost_offsets) throw InputError(what + kHowToGoOn);
    surroundings_.warn(what + "; going on with what is there");
  }

  void stop_consuming() {
    fetched_.clear();
    queue_.reset();
    consumer_.reset();
    assigned_ = 0;
  }

  void assign_new_partitions() {
    if (!consumer_) {
      consumer_ = KafkaClient::consumer(address_, settings_.kafka);
      queue_.reset(rd_kafka_queue_get_consumer(consumer_->get()));
    }
    std::map<std::size_t, std::int64_t> added;
    for (; assigned_ < partitions_.size(); ++assigned_) added[assigned_] = partitions_[assigned_].next;
    if (!added.empty()) consumer_->assign(address_.topic, added);
  }

  void fetch(std::size_t bytes) {
    assign_new_partitions();
    std::vector<rd_kafka_message_t*> batch(std::clamp<std::size_t>(bytes / 128, 1, kMessagesAtOnce));
    // A batch that is not full waits out its whole timeout.
    ssize_t count = rd_kafka_consume_batch_queue(queue_.get(), 0, batch.data(), batch.size());
    if (count <= 0) count = rd_kafka_consume_batch_queue(queue_.get(), 2, batch.data(), batch.size());
    std::vector<KafkaMessage> messages(batch.begin(), batch.begin() + std::max<ssize_t>(count, 0));
    std::map<std::int32_t, Fetched> blocks;
    Fetched* last = nullptr;
    bool has_lost_place = false;
    for (KafkaMessage& held : messages) {
      // Freed at once, while it is still in the cache.
      const KafkaMessage message = std::move(held);
      const bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
      if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET) {
        has_lost_place = true;
        break;
      }
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && is_lasting(message->err))
        throw InputError("cannot read " + address_.topic + " partition " +
                         std::to_string(message->partition) + ": " + rd_kafka_message_errstr(message.get()));
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end) continue;
      if (last == nullptr || last->block.partition != static_cast<std::size_t>(message->partition))
        last = &block_for(blocks, message->partition);
      last->end = std::max(last->end, message->offset + (is_end ? 0 : 1));
      if (!is_end) add(*message, last->block);
    }
    for (auto& [partition, block] : blocks) fetched_.push_back(std::move(block));
    if (!has_lost_place) return;
    messages.clear();
    stop_consuming();
    check_topic();
    check_bounds();
  }

  Fetched& block_for(std::map<std::int32_t, Fetched>& blocks, std::int32_t partition) const {
    const auto [found, is_new] = blocks.try_emplace(partition);
    if (is_new) {
      found->second = {{.origin = address_.topic + " partition " + std::to_string(partition) + " offset",
                        .partition = static_cast<std::size_t>(partition),
                        .layout = layout_},
                       partitions_.at(partition).next};
    }
    return found->second;
  }

  void add(const rd_kafka_message_t& message, Block& block) {
    Block::Message& details = block.messages.emplace_back();
    details.timestamp = rd_kafka_message_timestamp(&message, nullptr);
    details.is_tombstone = message.payload == nullptr;
    if (message.key != nullptr)
      details.key = block.keep({static_cast<const char*>(message.key), message.key_len});
    block.records.push_back({block.keep({static_cast<const char*>(message.payload), message.len}),
                             static_cast<std::uint64_t>(message.offset)});
    if (details.is_tombstone && settings_.key.empty() && !std::exchange(has_met_tombstone_, true))
      surroundings_.warn(address_.topic + " has tombstones, which delete nothing in a source without a key");
  }

  const SourceSettings& settings_;
  Surroundings& surroundings_;
  KafkaAddress address_;
  KafkaAdmin admin_;
  std::shared_ptr<const CsvLayout> layout_;
  std::string topic_id_;
  std::vector<Partition> partitions_;

  std::unique_ptr<KafkaClient> consumer_;
  KafkaQueue queue_;
  std::size_t assigned_ = 0;
  std::deque<Fetched> fetched_;
  bool has_read_ = false;
  bool has_met_tombstone_ = false;
};

}  // namespace

std::unique_ptr<Input> open_kafka_input(const SourceSettings& settings, const std::string& bookmark,
                                        Surroundings& surroundings) {
  return std::make_unique<KafkaInput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
