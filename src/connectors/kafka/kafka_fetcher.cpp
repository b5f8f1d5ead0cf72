#include "connectors/kafka/kafka_fetcher.hpp"

#include <queue>

#include "connectors/kafka/kafka_admin.hpp"

namespace deltaic::connectors {
namespace {

constexpr std::size_t kMessagesAtOnce = 2048;
constexpr std::size_t kMessagesOfALane = 256;

std::size_t messages_in(std::size_t bytes) {
  return std::clamp<std::size_t>(bytes / 128, 1, kMessagesAtOnce);
}

}  // namespace

KafkaFetcher::KafkaFetcher(const KafkaAddress& address, const Settings& user,
                           std::vector<std::int64_t> offsets, Order order)
    : topic_(address.topic), offsets_(std::move(offsets)) {
  const bool merges = order == Order::kByTime && offsets_.size() > 1;
  consumer_ = KafkaClient::consumer(address, user, merges ? offsets_.size() : 1);
  queue_.reset(rd_kafka_queue_get_consumer(consumer_->get()));
  std::map<std::size_t, KafkaClient::Start> starts;
  for (std::size_t i = 0; i < offsets_.size(); ++i) {
    if (offsets_[i] >= 0) starts[i] = {offsets_[i]};
    if (!merges) continue;
    // With a queue of its own, a partition that is far ahead in time stops being fetched.
    KafkaQueue& queue = lanes_.emplace_back().queue;
    queue.reset(rd_kafka_queue_get_partition(consumer_->get(), topic_.c_str(), static_cast<std::int32_t>(i)));
    rd_kafka_queue_forward(queue.get(), nullptr);
  }
  consumer_->assign(topic_, starts);
}

std::optional<KafkaFetcher::Fetched> KafkaFetcher::next(std::size_t bytes,
                                                        const std::vector<std::int64_t>& ends) {
  if (fetched_.empty()) lanes_.empty() ? fetch(bytes) : merge(bytes, ends);
  if (fetched_.empty() || has_lost_place_) return std::nullopt;
  Fetched first = std::move(fetched_.front());
  fetched_.pop_front();
  first.block.origin = topic_ + " partition";
  first.block.partition = first.ends.begin()->first;
  first.block.pad();
  return first;
}

std::vector<KafkaMessage> KafkaFetcher::take(rd_kafka_queue_t* queue, std::size_t most, bool waits) {
  std::vector<rd_kafka_message_t*> batch(most);
  // A batch that is not full waits out its whole timeout.
  ssize_t count = rd_kafka_consume_batch_queue(queue, 0, batch.data(), most);
  if (count <= 0 && waits) count = rd_kafka_consume_batch_queue(queue, 2, batch.data(), most);
  std::vector<KafkaMessage> messages(batch.begin(), batch.begin() + std::max<ssize_t>(count, 0));
  std::erase_if(messages, [&](const KafkaMessage& message) {
    if (message->err == RD_KAFKA_RESP_ERR_NO_ERROR) return false;
    has_lost_place_ |= message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET;
    return has_lost_place_ || is_passing_trouble(topic_, *message);
  });
  return messages;
}

void KafkaFetcher::fetch(std::size_t bytes) {
  std::map<std::int32_t, Fetched> blocks;
  for (KafkaMessage& held : take(queue_.get(), messages_in(bytes), true)) {
    // Freed at once, while it is still in the cache.
    const KafkaMessage message = std::move(held);
    add(*message, blocks[message->partition]);
  }
  for (auto& [partition, fetched] : blocks) {
    fetched.ends[partition] = offsets_[partition];
    fetched_.push_back(std::move(fetched));
  }
}

void KafkaFetcher::merge(std::size_t bytes, const std::vector<std::int64_t>& ends) {
  // Only the errors of the whole client come here.
  take(queue_.get(), kMessagesOfALane, false);
  Fetched fetched;
  using Head = std::pair<std::int64_t, std::size_t>;
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads;
  const auto offer = [&](std::size_t partition) {
    if (!fill(partition, ends[partition], fetched)) return false;
    if (offsets_[partition] < ends[partition])
      heads.emplace(rd_kafka_message_timestamp(lanes_[partition].waiting.front().get(), nullptr), partition);
    return true;
  };
  bool has_all_heads = true;
  for (std::size_t i = 0; i < lanes_.size() && has_all_heads; ++i) has_all_heads = offer(i);
  while (has_all_heads && !heads.empty() && fetched.block.records.size() < messages_in(bytes) &&
         fetched.block.bytes.size() < bytes) {
    const std::size_t partition = heads.top().second;
    heads.pop();
    add(*lanes_[partition].waiting.front(), fetched);
    lanes_[partition].waiting.pop_front();
    fetched.ends[partition] = offsets_[partition];
    has_all_heads = offer(partition);
  }
  if (!fetched.ends.empty()) fetched_.push_back(std::move(fetched));
}

bool KafkaFetcher::fill(std::size_t partition, std::int64_t end, Fetched& fetched) {
  auto& [queue, waiting] = lanes_[partition];
  std::int64_t& offset = offsets_[partition];
  while (offset < end) {
    if (waiting.empty())
      std::ranges::move(take(queue.get(), kMessagesOfALane, true), std::back_inserter(waiting));
    if (waiting.empty()) return false;
    const rd_kafka_message_t& head = *waiting.front();
    const bool is_record = head.err == RD_KAFKA_RESP_ERR_NO_ERROR;
    if (is_record && head.offset < end) break;
    fetched.ends[partition] = offset = std::clamp(head.offset, offset, end);
    if (!is_record && head.offset <= end) waiting.pop_front();
  }
  return true;
}

void KafkaFetcher::add(const rd_kafka_message_t& message, Fetched& fetched) {
  const bool is_record = message.err == RD_KAFKA_RESP_ERR_NO_ERROR;
  std::int64_t& offset = offsets_.at(message.partition);
  offset = std::max(offset, message.offset + (is_record ? 1 : 0));
  if (!is_record) return;
  Block& block = fetched.block;
  Block::Message& details = block.messages.emplace_back();
  details.timestamp = rd_kafka_message_timestamp(&message, nullptr);
  details.partition = message.partition;
  details.epoch = rd_kafka_message_leader_epoch(&message);
  details.is_tombstone = message.payload == nullptr;
  if (message.key != nullptr) details.key = block.keep(key_of(message));
  block.records.push_back({block.keep(value_of(message)), static_cast<std::uint64_t>(message.offset)});
}

}  // namespace deltaic::connectors
