#include "connectors/kafka/kafka_output.hpp"

#include <numeric>

#include <duckdb/common/types/uuid.hpp>

#include "connectors/kafka/kafka_admin.hpp"
#include "connectors/kafka/kafka_messages.hpp"
#include "store/files/record.hpp"

namespace deltaic::connectors {
namespace {

constexpr int kCallMilliseconds = 1000;
/// Longer than another sink's transaction can stay open by default.
constexpr std::chrono::seconds kPatienceWithProgress{90};
constexpr const char* kHowToStartAgain =
    "; to write all rows again, replace the sink and give it another kafka.transactional.id";
/// Starts a token that is always written to the first partition. Format 1 chose one by the key's hash.
constexpr std::string_view kTokenPrefix = "0:";
/// Within the 100 MiB that a broker takes in a request by default.
constexpr std::int64_t kLargestRow = 96 << 20;
/// librdkafka's default.
constexpr std::int64_t kUsualBatch = 1'000'000;
/// More than the headers of a batch and its one record.
constexpr std::int64_t kBatchHeaders = 256;

/// Its bookmark has the topic's id, the token of the last delivery that is known to have arrived, and that of
/// one that was begun. Tokens are random, so a copy of the store cannot take another's delivery for its own.
/// Then come the partitions that the topic had at first, the messages delivered, and whether the sink made
/// it.
class KafkaOutput final : public Output {
 public:
  KafkaOutput(const SinkSettings& settings, const std::string& bookmark, Surroundings& surroundings)
      : settings_(settings),
        surroundings_(surroundings),
        address_(kafka_address(settings.uri)),
        progress_topic_(address_.topic + ".deltaic-progress"),
        admin_(address_, settings.kafka, surroundings) {
    store::RecordReader in(bookmark);
    topic_id_ = in.text();
    arrived_ = in.text();
    begun_ = in.text();
    first_partitions_ = in.number();
    delivered_ = in.number();
    has_made_topic_ = in.flag();
    if (!settings.registry.address.empty()) registry_.emplace(settings.registry, surroundings);
    if (surroundings.is_recovering) admin_.be_patient();
    prepare_topics();
    start_producer();
    const std::string last = last_token();
    has_arrived_ = !begun_.empty() && last == begun_;
    if (!has_arrived_ && last != arrived_) {
      throw InputError(
          last.empty() ? progress_topic_ + " no longer says how far this sink has written" + kHowToStartAgain
                       : address_.topic + " has been written as " + id_ +
                             " by another copy of this job, or by another store" + kHowToStartAgain);
    }
    arrived_ = last;
    begun_.clear();
  }

  ~KafkaOutput() override {
    // An open transaction would hold up the topic's readers until it timed out.
    if (is_open_) const KafkaError unused(rd_kafka_abort_transaction(producer_->get(), kCallMilliseconds));
  }

  std::optional<std::string> has_arrived() const override {
    return has_arrived_ ? std::optional(encode()) : std::nullopt;
  }

  std::optional<std::string> begin(const Columns& columns) override {
    key_ = columns.key;
    SchemaRegistry* registry = registry_ ? &*registry_ : nullptr;
    values_.emplace(surroundings_.context, columns, false, registry, address_.topic);
    if (!key_.empty()) keys_.emplace(surroundings_.context, columns, true, registry, address_.topic);
    check_topic();
    check(KafkaError(rd_kafka_begin_transaction(producer_->get())));
    is_open_ = true;
    begun_ = std::string(kTokenPrefix) + duckdb::UUID::ToString(duckdb::UUID::GenerateRandomUUID());
    return encode();
  }

  void write(duckdb::DataChunk& rows, bool deletes) override {
    const std::vector<std::string_view> none(rows.size());
    const std::vector<std::string_view>& values = deletes ? none : values_->write(rows);
    const std::vector<std::string_view>& keys = key_.empty() ? none : keys_->write(rows);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const std::string_view key = keys[row];
      const std::string_view value = values[row];
      make_room(static_cast<std::int64_t>(key.size() + value.size()));
      produce(topic_handle_.get(), partition_for(key), key, value);
    }
    written_ += rows.size();
  }

  std::string finish() override {
    produce(progress_handle_.get(), 0, id_, begun_);
    admin_.insist("commit to " + address_.topic, [&] {
      return check(KafkaError(rd_kafka_commit_transaction(producer_->get(), kCallMilliseconds)));
    });
    is_open_ = false;
    arrived_ = std::exchange(begun_, {});
    delivered_ += std::exchange(written_, 0);
    return encode();
  }

 private:
  void prepare_topics() {
    const bool is_new = topic_id_.empty();
    const Settings compacted{{"cleanup.policy", "compact"}};
    if (is_new) {
      has_made_topic_ = !admin_.describe(address_.topic);
      topic_id_ = admin_
                      .create(address_.topic, settings_.has_weights ? std::optional(1) : std::nullopt,
                              settings_.key.empty() ? Settings() : compacted)
                      .id;
    }
    const KafkaAdmin::Topic topic = check_topic();
    if (first_partitions_ == 0) first_partitions_ = topic.partitions;
    if (const auto configuration = admin_.configuration(address_.topic)) {
      largest_batch_ = configuration->largest_batch;
      if (!settings_.key.empty() && configuration->expires) keep_keys(topic, *configuration, is_new);
    }
    progress_partitions_ =
        admin_.create(progress_topic_, 1, {{"cleanup.policy", "compact"}, {"segment.ms", "600000"}})
            .partitions;
    // If this is refused, a token that expires stops the sink, and nothing is lost.
    const auto progress = admin_.configuration(progress_topic_);
    if (progress && progress->expires) admin_.configure(progress_topic_, compacted);
  }

  /// A key that does not change is never written again, so a topic that drops old records would lose it.
  void keep_keys(const KafkaAdmin::Topic& topic, const KafkaAdmin::Configuration& configuration,
                 bool is_new) {
    const std::string risk = address_.topic + " drops old records, and with them the keys that do not change";
    if (configuration.has_own_retention) {
      if (is_new) surroundings_.warn(risk + ", as its own retention settings ask");
      return;
    }
    // Compaction would harm the records and producers of others.
    const bool compacts = offsets_used(topic) == 0;
    const std::string refusal = admin_.configure(
        address_.topic, compacts ? Settings{{"cleanup.policy", "compact"}}
                                 : Settings{{"retention.ms", "-1"}, {"retention.bytes", "-1"}});
    if (!refusal.empty()) {
      throw InputError(risk + ", and cannot be changed (" + refusal +
                       "); give it cleanup.policy=compact, or a retention.ms of its own");
    }
    surroundings_.warn(address_.topic + " would have dropped the keys that do not change, so it now " +
                       (compacts ? "has cleanup.policy=compact"
                                 : "keeps every record; cleanup.policy=compact would bound its size"));
  }

  std::uint64_t offsets_used(const KafkaAdmin::Topic& topic) {
    const auto ends = admin_.offsets(address_.topic, topic.partitions, KafkaAdmin::Offset::kEnd);
    return std::reduce(ends.begin(), ends.end());
  }

  KafkaAdmin::Topic check_topic() {
    const auto topic = admin_.describe(address_.topic);
    if (!topic || !topic->may_be(topic_id_) || (!topic->has_own_id() && offsets_used(*topic) < delivered_))
      throw InputError("the topic " + address_.topic + " has been deleted since the sink wrote to it" +
                       kHowToStartAgain);
    topic_id_ = topic->id;
    return *topic;
  }

  /// Only one partition has an order. So weighted rows all go to the first, and a key stays in its own when
  /// others are added.
  std::int32_t partition_for(std::string_view key) const {
    if (settings_.has_weights) return 0;
    if (key_.empty() || settings_.kafka.contains("partitioner")) return RD_KAFKA_PARTITION_UA;
    return rd_kafka_msg_partitioner_murmur2(topic_handle_.get(), key.data(), key.size(),
                                            static_cast<std::int32_t>(first_partitions_), nullptr, nullptr);
  }

  /// The limit of a topic that someone else made is theirs, and a compressed row may yet fit it.
  void make_room(std::int64_t bytes) {
    if (bytes + kBatchHeaders <= largest_batch_ || !has_made_topic_ || bytes > kLargestRow) return;
    largest_batch_ = std::min(2 * bytes, kLargestRow) + kBatchHeaders;
    if (!admin_.configure(address_.topic, {{"max.message.bytes", std::to_string(largest_batch_)}}).empty())
      return;
    // Brokers learn of it a moment later.
    admin_.insist("raise max.message.bytes of " + address_.topic, [&] {
      const auto now = admin_.configuration(address_.topic);
      return now && now->largest_batch < largest_batch_ ? RD_KAFKA_RESP_ERR__IN_PROGRESS
                                                        : RD_KAFKA_RESP_ERR_NO_ERROR;
    });
  }

  /// This fences every earlier producer of the sink, and ends its open transaction one way or the other.
  void start_producer() {
    const auto given = settings_.kafka.find("transactional.id");
    id_ = given != settings_.kafka.end() ? given->second : "deltaic." + address_.topic + "." + settings_.name;
    // The partitioner is that of Java's clients.
    producer_.emplace(RD_KAFKA_PRODUCER, address_, settings_.kafka,
                      Settings{{"transactional.id", id_},
                               {"partitioner", "murmur2_random"},
                               {"message.max.bytes", std::to_string(kLargestRow)},
                               {"batch.size", std::to_string(std::min(kUsualBatch, largest_batch_))},
                               {"queue.buffering.max.kbytes", std::to_string(kLargestRow >> 10)},
                               {"retry.backoff.ms", "10"},
                               {"delivery.report.only.error", "true"}});
    topic_handle_.reset(rd_kafka_topic_new(producer_->get(), address_.topic.c_str(), nullptr));
    progress_handle_.reset(rd_kafka_topic_new(producer_->get(), progress_topic_.c_str(), nullptr));
    admin_.insist("start transactions", [&] {
      return check(KafkaError(rd_kafka_init_transactions(producer_->get(), kCallMilliseconds)));
    });
  }

  /// Another sink's open transaction can hide our last record, so this reads up to the true end of each log.
  std::string last_token() {
    const auto ends = admin_.offsets(progress_topic_, progress_partitions_, KafkaAdmin::Offset::kEnd);
    std::map<std::size_t, KafkaClient::Start> unread;
    for (std::size_t i = 0; i < ends.size(); ++i) {
      if (ends[i] > 0) unread[i] = {RD_KAFKA_OFFSET_BEGINNING};
    }
    if (unread.empty()) return {};
    Settings user = settings_.kafka;
    user.erase("transactional.id");
    user.erase("message.max.bytes");
    const auto consumer = KafkaClient::consumer(address_, user);
    consumer->assign(progress_topic_, unread);
    // By partition: the time of its last token, and that.
    std::vector<std::pair<std::int64_t, std::string>> tokens(ends.size(), {INT64_MIN, ""});
    const auto deadline = std::chrono::steady_clock::now() + kPatienceWithProgress;
    while (!unread.empty()) {
      surroundings_.check_stop();
      if (std::chrono::steady_clock::now() > deadline)
        throw UncertainDelivery("cannot read " + progress_topic_ + " to its end");
      const KafkaMessage message(rd_kafka_consumer_poll(consumer->get(), 100));
      if (!message || is_passing_trouble(progress_topic_, *message)) continue;
      const bool is_record = message->err == RD_KAFKA_RESP_ERR_NO_ERROR;
      if (message->offset + (is_record ? 1 : 0) >= ends.at(message->partition))
        unread.erase(message->partition);
      if (is_record && key_of(*message) == id_)
        tokens[message->partition] = {rd_kafka_message_timestamp(message.get(), nullptr),
                                      std::string(value_of(*message))};
    }
    return tokens[0].second.starts_with(kTokenPrefix) ? tokens[0].second : std::ranges::max(tokens).second;
  }

  void produce(rd_kafka_topic_t* topic, std::int32_t partition, std::string_view key,
               std::string_view value) {
    for (bool was_empty = false;
         rd_kafka_produce(topic, partition, RD_KAFKA_MSG_F_COPY, const_cast<char*>(value.data()),
                          value.size(), key.data(), key.size(), nullptr) != 0;) {
      const rd_kafka_resp_err_t error = rd_kafka_last_error();
      const bool is_full = error == RD_KAFKA_RESP_ERR__QUEUE_FULL;
      if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || (is_full && was_empty)) {
        throw InputError("cannot write to " + address_.topic + ": a row of " +
                         std::to_string(key.size() + value.size()) + " bytes is over the sink's kafka." +
                         (is_full ? "queue.buffering.max.kbytes" : "message.max.bytes") + "; raise that");
      }
      if (!is_full) fail(error, rd_kafka_err2str(error));
      rd_kafka_poll(producer_->get(), 1);
      was_empty = rd_kafka_outq_len(producer_->get()) == 0;
      surroundings_.check_stop();
    }
  }

  /// Returns the code of an error after which the same call may be made again, and throws for any other.
  rd_kafka_resp_err_t check(const KafkaError& error) const {
    if (error && rd_kafka_error_is_retriable(error.get()) == 0)
      fail(rd_kafka_error_code(error.get()), rd_kafka_error_string(error.get()));
    return rd_kafka_error_code(error.get());
  }

  [[noreturn]] void fail(rd_kafka_resp_err_t error, const std::string& cause) const {
    // A transaction fails before the message that caused it is reported.
    rd_kafka_flush(producer_->get(), kCallMilliseconds);
    std::string message = "cannot write to " + address_.topic + ": " + cause;
    if (error == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE ||
        producer_->delivery_failure() == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE)
      message += "; a row is over the topic's max.message.bytes, so raise that";
    // Being fenced also means no more than that a transaction timed out.
    if (error != RD_KAFKA_RESP_ERR__FATAL && (is_lasting(error) || is_lasting(producer_->delivery_failure())))
      throw InputError(message);
    throw UncertainDelivery(message);
  }

  std::string encode() const {
    store::RecordWriter out;
    for (const std::string& field : {topic_id_, arrived_, begun_}) out.bytes(field);
    out.number(first_partitions_);
    out.number(delivered_);
    out.number(has_made_topic_ ? 1 : 0);
    return out.finish();
  }

  const SinkSettings& settings_;
  Surroundings& surroundings_;
  KafkaAddress address_;
  std::string progress_topic_;
  std::size_t progress_partitions_ = 0;
  KafkaAdmin admin_;
  std::string topic_id_;
  std::string arrived_;
  std::string begun_;
  std::size_t first_partitions_ = 0;
  /// It may be too low.
  std::uint64_t delivered_ = 0;
  bool has_made_topic_ = false;
  bool has_arrived_ = false;
  /// What the topic takes, as far as is known.
  std::int64_t largest_batch_ = INT32_MAX;

  std::string id_;
  std::optional<KafkaClient> producer_;
  KafkaPtr<rd_kafka_topic_t, rd_kafka_topic_destroy> topic_handle_;
  KafkaPtr<rd_kafka_topic_t, rd_kafka_topic_destroy> progress_handle_;
  bool is_open_ = false;
  std::uint64_t written_ = 0;
  std::vector<std::size_t> key_;
  std::optional<SchemaRegistry> registry_;
  std::optional<MessageWriter> values_;
  std::optional<MessageWriter> keys_;
};

}  // namespace

std::unique_ptr<Output> open_kafka_output(const SinkSettings& settings, const std::string& bookmark,
                                          Surroundings& surroundings) {
  return std::make_unique<KafkaOutput>(settings, bookmark, surroundings);
}

}  // namespace deltaic::connectors
